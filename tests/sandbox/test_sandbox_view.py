"""A program in the sandbox sees what it would see outside, and no real file changes."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from sandboxing import FIXTURES, PYTHON, populate, sandboxed

SHOW = "find . ../outside | sort; find . ../outside -type f | sort | xargs tail -n 9"
COMMANDS = {
    "clear and refill": "rm -r runs; mkdir -p runs/new/deep; echo 1 > runs/new/deep/f; ls -R runs",
    "append through a link": "echo more >> link; cat x.txt; echo more >> far/kept.txt",
    "swap folders": "mv runs before; mkdir runs; mv before/old runs/; mv ../outside/kept.txt runs/old/",
    "work in a new folder": "mkdir n; cd n; /bin/pwd; touch f; (cd ..; ls); sh -c 'ls ../n'; cd ..",
    "work in a moved folder": "cd runs; mv ../runs ../moved; basename $(/bin/pwd); ls . ..; cd -P ..",
    "edit in place": "sed -i s/x/y/ x.txt; truncate -s 2 runs/old/model.ckpt",
    "archives": "tar czf r.tgz runs; rm -r runs; mkdir u; tar xzf r.tgz -C u; rm r.tgz; cp -a u v",
    "hard links": 'ln x.txt y; echo 2 >> y; ln runs/old/model.ckpt "$TMPDIR/h"; echo 3 >> "$TMPDIR/h"',
    "through the temporary folder": 'mv runs "$TMPDIR/r"; echo 1 > "$TMPDIR/r/f"; mv "$TMPDIR/r" back',
    "made in the temporary folder": 'mkdir "$TMPDIR/d"; mv x.txt "$TMPDIR/d"; mv "$TMPDIR/d" d',
    "modes and times": "chmod 700 x.txt runs; touch -d 2001-01-01 x.txt; stat -c '%a %y' x.txt",
    "through /proc": "exec 7< x.txt; echo 1 >> /proc/self/fd/7; rm /proc/self/cwd/runs/old/model.ckpt",
    "find and delete": "mkdir many; touch many/{1..3000}; find many runs -type f -delete",
    "named pipe": "mkfifo p; echo through > p & cat p; wait; rm p; echo out > /dev/null; cat <(echo in)",
    "a database": f"{PYTHON} -c \"import sqlite3; c = sqlite3.connect('d.db');"
    " c.execute('create table t(a)'); print(c.execute('select * from t').fetchall())\"; rm d.db",
    "worker processes": f'{PYTHON} -c "import multiprocessing as m;'
    ' p, s = m.Pool(2), m.Manager(); print(p.map(abs, [-1]), s.list([1])); p.close(); p.join()"',
    "delete while listing": f"{PYTHON} -c \"import os; print(sorted(e.name for e in os.scandir('.')"
    " if e.name != 'x.txt' or os.remove(e)))\"",
    "run a real program": "chmod +x tool; ./tool; rm tool; ./tool 2>&-; echo $?",
    **{f"at random, seed {n}": f"{PYTHON} {FIXTURES / 'random_changes.py'} {n}" for n in range(4)},
}
DESTROY = "rm -r runs ../outside/*; echo gone > x.txt; ls . ../outside; cat x.txt"
BUBBLEWRAP = ["bwrap", "--bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-pid"]
# This Python may lie in root's home.
MAY_READ = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
SURROUNDINGS = {
    "unprivileged": ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", *MAY_READ],
    "inside bubblewrap": [*BUBBLEWRAP, "--unshare-net"],
    "without user namespaces": [*BUBBLEWRAP, "--unshare-user", "--disable-userns", "--cap-drop", "ALL"],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_program_sees_its_changes_and_nobody_else_does(tmp_path, fingerprint, name):
    top, command = tmp_path / "top", f"{COMMANDS[name]}\n{SHOW}"
    project = populate(top)
    before = fingerprint(top)
    result = sandboxed(project, command)
    assert fingerprint(top) == before
    # Under pytest's own folders, a socket's path would be too long.
    with tempfile.TemporaryDirectory() as temporary:
        really = subprocess.run(
            ["bash", "-c", f"exec 2>&1\n{command}"],
            cwd=project,
            env={**os.environ, "TMPDIR": temporary},
            capture_output=True,
            text=True,
        )
    assert (result["mechanism"], result["output"]) == ("copy-on-write", really.stdout)


@pytest.mark.parametrize("mechanism", ["copy-on-write", "read-only"])
@pytest.mark.parametrize("where", SURROUNDINGS)
def test_it_holds_without_privileges(fingerprint, where, mechanism):
    prefix = [] if where == "unprivileged" and os.geteuid() else SURROUNDINGS[where]
    trial = [*prefix, sys.executable, "-B", "-c", "import migrate"]
    if not shutil.which(trial[0]) or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip(f"this Python cannot be run with {prefix[0]} here")
    # Unlike pytest's own folders, this one can be opened to another user.
    with tempfile.TemporaryDirectory() as top:
        project = populate(Path(top))
        subprocess.run(["chmod", "-R", "a+rwX", top], check=True)
        before = fingerprint(top)
        result = sandboxed(project, DESTROY, prefix=prefix, best=mechanism)
        assert (result["mechanism"], fingerprint(top)) == (mechanism, before)
    assert result["output"].endswith("../outside:\ngone\n" if mechanism == "copy-on-write" else "\nx.txt\n")


def test_only_the_outermost_lasting_changes_are_named(tmp_path):
    command = "rm -r runs; mkdir -p new/a; touch new/a/b brief; rm brief; echo >> link; cat far/kept.txt"
    result = sandboxed(populate(tmp_path), command)
    assert result["discarded"] == {"runs": "deleted", "new": "created", "x.txt": "changed"}


@pytest.mark.parametrize("change", ["echo 'echo new' >> tool", "mv tool other; cp /bin/true tool"])
def test_a_rebuilt_program_never_runs_its_old_binary(tmp_path, change):
    result = sandboxed(populate(tmp_path), f"{change}; ./tool")
    assert "old" not in result["output"]
    assert result["blocked"] == ["start ./tool, which that run had written or moved; build it beforehand"]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="only x86-64 has the old call")
def test_an_old_c_library_lists_what_the_run_wrote(tmp_path):
    listing = """
import ctypes, os
buffer, names, at = ctypes.create_string_buffer(9999), {}, 0
size = ctypes.CDLL(None).syscall(78, os.open("runs", os.O_RDONLY), buffer, 9999)
while at < size:
    record = buffer.raw[at : at + int.from_bytes(buffer.raw[at + 16 : at + 18], "little")]
    names[record[18:].split(bytes(1))[0].decode()] = record[-1]
    at += len(record)
print(sorted(names.items()))
"""
    result = sandboxed(populate(tmp_path), f"rm -r runs/old; touch runs/new.csv; {PYTHON} -c '{listing}'")
    assert result["output"] == "[('.', 4), ('..', 4), ('new.csv', 8)]\n"


@pytest.mark.parametrize(("family", "host"), [("AF_INET", "127.0.0.1"), ("AF_INET6", "::ffff:127.0.0.1")])
def test_a_port_on_every_interface_is_bound_to_loopback(tmp_path, family, host):
    if family == "AF_INET6" and not socket.has_dualstack_ipv6():
        pytest.skip("this system has no IPv6")
    serving = f"""
import socket
server = socket.socket(socket.{family})
server.bind(("", 0))
server.listen()
socket.create_connection(("127.0.0.1", server.getsockname()[1]))
print(server.getsockname()[0])
"""
    assert sandboxed(populate(tmp_path), f"{PYTHON} -c '{serving}'")["output"] == f"{host}\n"


def test_a_socket_leaves_no_real_file(tmp_path):
    binding = "import socket; socket.socket(socket.AF_UNIX).bind('s')"
    project = populate(tmp_path)
    assert sandboxed(project, f'{PYTHON} -c "{binding}"')["blocked"] == ["make the socket s outside TMPDIR"]
    assert not (project / "s").exists()


@pytest.mark.parametrize("mechanism", ["copy-on-write", "read-only"])
def test_a_run_with_no_target_has_no_datagram_socket(tmp_path, monkeypatch, mechanism):
    monkeypatch.setenv("OFFLINE", "1")
    opening = "import socket; socket.socket(socket.AF_INET, socket.SOCK_DGRAM)"
    result = sandboxed(populate(tmp_path), f'{PYTHON} -c "{opening}"', best=mechanism)
    assert "Network is unreachable" in result["output"]
