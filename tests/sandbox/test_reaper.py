import os

from migrate.sandbox.reaper import Reaper


def test_a_group_of_zombies_may_refuse_the_signal(monkeypatch):
    """As on macOS."""

    def refuse(group, number):
        asked.append(group)
        raise PermissionError

    asked, reaper = [], object.__new__(Reaper)
    reaper._program = 12345
    monkeypatch.setattr(os, "killpg", refuse)
    # The reaper ends every child of its process, and here those are the test runner's.
    monkeypatch.setattr("psutil.Process.children", lambda _: [])
    reaper.kill(everyone=True)
    assert (asked, reaper._program) == ([12345], 0)
