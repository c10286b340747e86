"""Changes land whole or not at all, and a file keeps all that is not its content."""

import errno
import itertools
import os
import resource
import signal
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from migrate.cli import main
from migrate.model.findings import FileChange, UserError
from migrate.source import files
from migrate.source.locking import exclusive
from migrate.source.writing import JOURNAL, Unfinished, recover, write

NAMES = ("a.py", "deep/b.py", "deep/数据 c.py")
OLD, NEW = dict.fromkeys(NAMES, b"old"), dict.fromkeys(NAMES, b"new")
NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")


@pytest.fixture
def changes(tmp_path):
    (tmp_path / "deep").mkdir()
    for name in NAMES:
        (tmp_path / name).write_bytes(b"old")
    return [FileChange(tmp_path / name, b"old", b"new") for name in NAMES]


@contextmanager
def before_step(step, action):
    """Acts before the nth call that changes the disk. Gives a list that is empty if there were fewer."""
    counter, reached = itertools.count(), []

    def watched(call):
        def wrapper(*arguments, **options):
            if next(counter) == step:
                reached.append(call.__name__)
                action()
            return call(*arguments, **options)

        return wrapper

    with pytest.MonkeyPatch.context() as patch:
        for name in ("open", "fsync", "replace", "unlink"):
            patch.setattr(os, name, watched(getattr(os, name)))
        yield reached


def stopped_at(step, number, work):
    """Whether a child process that does the work got the signal, and died of it."""
    if not (child := os.fork()):
        try:
            with before_step(step, lambda: os.kill(os.getpid(), number)):
                work()
        finally:
            os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -number


def reset(changes):
    for change in changes:
        change.path.write_bytes(change.before)


def test_mode_and_extended_attributes_stay_and_the_time_moves(tmp_path, changes, contents):
    file = changes[0].path
    file.chmod(0o751)
    os.utime(file, (1, 1))
    write(changes)
    assert (contents(tmp_path), file.stat().st_mode & 0o7777) == (NEW, 0o751)
    assert file.stat().st_mtime > 1  # Or Python would go on using the old bytecode.
    try:
        os.setxattr(file, "user.origin", b"lab")
    except (AttributeError, OSError):
        pytest.skip("this file system has no extended attributes")
    write([FileChange(file, b"new", b"newer")])
    assert os.getxattr(file, "user.origin") == b"lab"


@as_root
def test_owner_and_group_stay(changes):
    os.chown(changes[0].path, NOBODY, 1234)
    write(changes)
    assert (changes[0].path.stat().st_uid, changes[0].path.stat().st_gid) == (NOBODY, 1234)


def test_symbolic_link_stays_a_link(tmp_path, changes):
    (link := tmp_path / "link.py").symlink_to("deep/b.py")
    write([FileChange(link, b"old", b"new")])
    assert (os.readlink(link), changes[1].path.read_bytes()) == ("deep/b.py", b"new")


def test_other_name_of_a_hard_link_keeps_the_old_code(tmp_path, changes, contents):
    (tmp_path / "snapshot").hardlink_to(changes[0].path)
    write(changes)
    assert contents(tmp_path) == NEW | {"snapshot": b"old"}


def test_file_edited_since_it_was_read(tmp_path, changes, contents):
    changes[2].path.write_bytes(b"edited")
    with pytest.raises(UserError, match=r"c\.py changed while"):
        write(changes)
    assert contents(tmp_path) == OLD | {NAMES[2]: b"edited"}


def test_file_deleted_since_it_was_read(tmp_path, changes, contents):
    changes[2].path.unlink()
    with pytest.raises(UserError, match=r"c\.py \(No such file"):
        write(changes)
    assert contents(tmp_path) == dict.fromkeys(NAMES[:2], b"old")


def test_read_only_file(tmp_path, changes, contents):
    changes[2].path.chmod(0o444)
    with pytest.raises(UserError, match=r"c\.py is read-only"):
        write(changes)
    assert contents(tmp_path) == OLD


def test_system_refuses_the_last_bytes_of_a_file(tmp_path, changes, contents):
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, hard))
    try:
        with pytest.raises(UserError, match=r"c\.py \(File too large\); nothing was written"):
            write([*changes[:2], FileChange(changes[2].path, b"old", b"new" * 4096)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
    assert contents(tmp_path) == OLD


def test_full_disk_at_every_step(tmp_path, changes, contents):
    def fail():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    # Each file is opened and flushed twice, then renamed.
    for step in range(5 * len(changes)):
        with before_step(step, fail) as reached, pytest.raises(UserError, match="No space left"):
            write(changes)
        assert contents(tmp_path) == OLD
    assert reached == ["replace"]


def test_ctrl_c_at_every_step(tmp_path, changes, contents):
    outcomes, previous = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for step in range(6 * len(changes)):
            with (
                before_step(step, lambda: signal.raise_signal(signal.SIGINT)),
                pytest.raises(KeyboardInterrupt),
            ):
                write(changes)
            outcomes.append(contents(tmp_path))
            reset(changes)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert outcomes == [OLD] * 14 + [NEW] * 4


def test_terminated_between_two_files(tmp_path, changes, contents):
    assert stopped_at(13, signal.SIGTERM, lambda: write(changes))
    assert contents(tmp_path) == OLD


def journal_in(folder):
    """Assert that a folder holds the journal of an unfinished `fix`, and return its path."""
    with pytest.raises(Unfinished, match="run `fix` again") as caught:
        files.listing(folder)
    return caught.value.journal


def test_killed_at_every_step(tmp_path, changes, contents):
    written = []
    while stopped_at(len(written), signal.SIGKILL, lambda: write(changes)):
        states = [change.path.read_bytes() for change in changes]
        assert set(states) <= {b"old", b"new"}
        written.append(states.count(b"new"))
        recover(journal_in(tmp_path))
        assert contents(tmp_path) == (NEW if written[-1] == len(changes) else OLD)
        reset(changes)
    assert set(written) == {0, 1, 2, 3}


@pytest.mark.parametrize("step", range(5))
def test_killed_again_while_undoing(tmp_path, changes, contents, step):
    assert stopped_at(14, signal.SIGKILL, lambda: write(changes))
    assert stopped_at(step, signal.SIGKILL, lambda: recover(journal_in(tmp_path)))
    recover(journal_in(tmp_path))
    assert contents(tmp_path) == OLD


def test_edit_made_after_a_kill_is_not_undone(tmp_path, changes, contents):
    assert stopped_at(14, signal.SIGKILL, lambda: write(changes))
    changes[1].path.write_bytes(b"edited")
    before = contents(tmp_path)
    with pytest.raises(UserError, match=r"b\.py was edited after"):
        recover(journal_in(tmp_path))
    assert contents(tmp_path) == before
    changes[1].path.write_bytes(b"old")
    recover(journal_in(tmp_path))
    assert contents(tmp_path) == OLD


def test_stale_copy_without_a_journal_is_never_put_back(tmp_path, changes, contents):
    for name in (".a.py.tfdata-migrate-old", "deep/.b.py.tfdata-migrate-old"):
        (tmp_path / name).write_bytes(b"older")
    with pytest.raises(UserError, match="nothing was written"):
        write(changes)
    assert contents(tmp_path) == OLD


@pytest.mark.parametrize("held", [".", "deep"])
def test_a_second_fix_leaves_a_live_run_alone(tmp_path, monkeypatch, held):
    (journal := tmp_path / JOURNAL).write_text("{}")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "deep").mkdir()
    with exclusive(tmp_path / held):
        refused = CliRunner().invoke(main, ["fix"])
    assert (refused.exit_code, journal.exists()) == (2, True)
    assert "another `fix` is at work" in refused.output
    assert (CliRunner().invoke(main, ["fix"]).exit_code, journal.exists()) == (0, False)
