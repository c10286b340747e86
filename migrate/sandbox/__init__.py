"""Keeps what the user's code writes away from real files.

`client.py` is the way in. It starts `reaper.py`, a process that starts the program under `restrictions.py`.
Each file call of the program then waits while `syscalls.py` answers it from `overlay_fs.py`, which holds the
program's private changes.
"""
