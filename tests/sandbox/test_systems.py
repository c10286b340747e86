"""Which mechanism each kind of system gets. Older kernels and macOS are imitated."""

import os
import subprocess
import sys

import pytest
from sandboxing import FIXTURES, populate, sandboxed

from migrate.sandbox import seatbelt
from migrate.sandbox.protection import Unavailable

COMMAND = [sys.executable, "-c", "from migrate.cli import main; main()"]
FIRST_LANDLOCK = """
import os, sys, py_landlock.landlock
py_landlock.landlock.get_abi_version = lambda: 1
from migrate.sandbox import restrictions
restrictions.make_read_only(sys.argv[1], [], False)
open(os.path.join(sys.argv[1], "new"), "w").close()
for harm in os.remove, lambda p: open(p, "w"), lambda p: os.truncate(p, 0), lambda p: os.open(p, os.O_TRUNC):
    try:
        harm("x.txt")
    except PermissionError:
        print("refused")
"""
# Each takes the options of `sandbox-exec`, and then the command.
STUB_BEHAVIOURS = {
    "enforcing": "restrictions.deny_writes([options['SCRATCH']], [], False)",
    "let a trial write through": "",
    "does not work inside another sandbox": "sys.exit('sandbox_apply: Operation not permitted')",
}
STUB = """#!{python}
import os, sys
from migrate.sandbox import restrictions
start = sys.argv.index("/bin/sh")
options = dict(word.split("=", 1) for word in sys.argv[4:start:2])
{behaviour}
os.execv(sys.argv[start], sys.argv[start:])
"""


def kernel_without(lacks):
    """Return the prefix that runs a command on what looks like a kernel without these features."""
    return [sys.executable, FIXTURES / "old_kernel.py", lacks]


@pytest.mark.parametrize("command", [["verify", "--synthetic"], ["doctor", "train.py"], ["fix", "--verify"]])
def test_nothing_runs_where_writes_cannot_be_stopped(tmp_path, fingerprint, command):
    (tmp_path / "train.py").write_text(
        f"import tensorflow as tf\nopen({str(tmp_path / 'ran')!r}, 'w')\n"
        "batch = tf.train.batch([tf.train.range_input_producer(9).dequeue()], 2)\n"
    )
    before = fingerprint(tmp_path)
    done = subprocess.run(
        [*kernel_without("listener,landlock"), *COMMAND, *command],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, fingerprint(tmp_path)) == (2, before)
    for phrase in ("nothing was run", "Linux 5.9", "no Landlock", "TFDATA_MIGRATE_PROTECTION=none"):
        assert phrase in done.stderr


@pytest.mark.parametrize(("lacks", "mechanism"), [("listener", "read-only"), ("landlock", "copy-on-write")])
def test_either_mechanism_is_enough(tmp_path, fingerprint, lacks, mechanism):
    project = populate(tmp_path)
    before = fingerprint(tmp_path)
    assert sandboxed(project, "rm -r runs", prefix=kernel_without(lacks))["mechanism"] == mechanism
    assert fingerprint(tmp_path) == before


def test_libseccomp_2_6_keeps_copy_on_write_before_linux_5_19(tmp_path, monkeypatch):
    folder = os.environ.get("TFDATA_MIGRATE_LIBSECCOMP") or pytest.skip(
        "set TFDATA_MIGRATE_LIBSECCOMP to a folder that holds libseccomp 2.6"
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", folder)
    result = sandboxed(populate(tmp_path), "true", prefix=kernel_without("wait-killable,landlock"))
    assert result["mechanism"] == "copy-on-write"


def test_the_first_landlock_stops_writes_deletes_and_truncation(tmp_path):
    project = populate(tmp_path)
    (scratch := tmp_path / "scratch").mkdir()
    done = subprocess.run(
        [sys.executable, "-B", "-c", FIRST_LANDLOCK, scratch], cwd=project, capture_output=True, text=True
    )
    assert done.stdout.split() == ["refused"] * 4, done.stderr
    assert (project / "x.txt").read_text() == "x.txt\n"


@pytest.mark.parametrize("kind", STUB_BEHAVIOURS)
def test_sandbox_exec_is_trusted_only_after_it_refused_a_write(tmp_path, monkeypatch, kind):
    (stub := tmp_path / "sandbox-exec").write_text(
        STUB.format(python=sys.executable, behaviour=STUB_BEHAVIOURS[kind])
    )
    stub.chmod(0o755)
    monkeypatch.setattr(seatbelt, "SANDBOX_EXEC", str(stub))
    (scratch := tmp_path / 'a "scratch" folder').mkdir()
    if kind == "enforcing":
        assert seatbelt.command_prefix(str(scratch), [], True)[-1] == f"SCRATCH={scratch}"
    else:
        with pytest.raises(Unavailable, match=kind):
            seatbelt.command_prefix(str(scratch), [], True)
