"""Keeps what the user's code writes away from real files.

`client.py` is the way in. It starts `warden.py`, a process that starts the program behind a `fence.py`.
Each file call of the program then waits while `calls.py` answers it from a `layer.py` of private changes.
"""
