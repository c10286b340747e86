"""A program in the sandbox sees what it would see outside, and no real file changes."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parent / "fixtures"
PYTHON = f"{sys.executable} -B"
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


def populate(top):
    project = top / "project"
    (project / "runs" / "old").mkdir(parents=True)
    (top / "outside").mkdir()
    for path in (project / "x.txt", project / "runs/old/model.ckpt", top / "outside/kept.txt"):
        path.write_text(path.name + "\n")
    (project / "link").symlink_to("x.txt")
    (project / "far").symlink_to("../outside")
    return project


def sandboxed(project, command, *allowed, prefix=(), best=""):
    done = subprocess.run(
        [*prefix, sys.executable, "-B", FIXTURES / "sandboxed.py", command, *allowed],
        cwd=project,
        env={**os.environ, "TFDATA_MIGRATE_PROTECTION": best},
        capture_output=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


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


def test_allowed_places_keep_their_changes_and_no_others(tmp_path):
    project = populate(tmp_path)
    command = """
        mkdir -p cache/a cache/b; echo got > part; mv part cache/a/file; echo lost > cache/b/file
        mv runs/old runs/older; echo new > runs/old; ln -s ../x.txt runs/escape; echo lost > runs/escape
        mv far/kept.txt runs/
    """
    result = sandboxed(project, command, "cache/a", "runs")
    assert result["discarded"] == {"x.txt": "changed", "../outside/kept.txt": "deleted"}
    texts = {
        str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.rglob("*") if path.is_file()
    }
    assert texts == {
        "outside/kept.txt": "kept.txt\n",
        "project/cache/a/file": "got\n",
        "project/link": "x.txt\n",
        "project/runs/escape": "x.txt\n",
        "project/runs/kept.txt": "kept.txt\n",
        "project/runs/old": "new\n",
        "project/runs/older/model.ckpt": "model.ckpt\n",
        "project/x.txt": "x.txt\n",
    }


def test_deleting_the_folder_around_an_allowed_place_deletes_nothing(tmp_path, fingerprint):
    project = populate(tmp_path)
    before = fingerprint(tmp_path)
    assert sandboxed(project, "rm -r runs", "runs/old")["discarded"] == {"runs": "deleted"}
    assert fingerprint(tmp_path) == before
