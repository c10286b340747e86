"""Cuts this process off from the network, because the tf.data service listens on every interface."""

import ctypes
import fcntl
import os
import socket
import struct
import sys

NEW_USERS, NEW_NETWORK = 0x10000000, 0x40000000
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def isolate():
    """Enter a network namespace that has only loopback. Call this before any thread is started."""
    if sys.platform != "linux":
        raise SystemExit("this demo needs Linux, to keep its ports from other machines")
    user, group = os.getuid(), os.getgid()
    try:
        if ctypes.CDLL(None, use_errno=True).unshare(NEW_USERS | NEW_NETWORK):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        for name, text in ("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1"):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
        with socket.socket() as control:
            fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    except OSError as error:
        raise SystemExit(f"this demo needs user namespaces, to keep its ports from other machines: {error}")
