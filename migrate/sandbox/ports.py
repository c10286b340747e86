"""Keeps the ports that a program opens out of reach of other machines.

TensorFlow's servers always bind every interface, and take work from anyone who connects.
"""

import ipaddress
import os
import socket
import sys

from migrate.sandbox.seccomp_notify import Notification

LONGEST_ADDRESS = 128
# Where the host stands in a `sockaddr` of each family.
_HOST_BYTES: dict[int, slice] = {socket.AF_INET: slice(4, 8), socket.AF_INET6: slice(8, 24)}
_LOOPBACK = ipaddress.ip_address("127.0.0.1").packed
_LOOPBACK_6 = ipaddress.ip_address("::1").packed
# A socket that serves both families reaches the callers of IPv4 by this address.
_MAPPED_LOOPBACK = ipaddress.ip_address("::ffff:127.0.0.1").packed


def family(name: bytes) -> int:
    """Return the address family of a raw `sockaddr`."""
    return int.from_bytes(name[:2], sys.byteorder)


def confine(call: Notification, descriptor: int, address: int, name: bytes) -> None:
    """Change the address that a TCP socket is about to bind, which lies at `address`, to loopback."""
    place = _HOST_BYTES.get(family(name))
    if place is None or len(name) < place.stop:
        return
    # A name look-up binds a UDP socket in order to ask other machines.
    if os.getxattr(f"/proc/{call.pid}/fd/{descriptor}", "system.sockprotoname").startswith(b"UDP"):
        return
    if family(name) == socket.AF_INET:
        if not ipaddress.ip_address(name[place]).is_loopback:
            call.write(address + place.start, _LOOPBACK)
    elif name[place] != _LOOPBACK_6:
        call.write(address + place.start, _MAPPED_LOOPBACK)
