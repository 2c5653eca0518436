"""The system calls that reach past Linux's namespaces, refused by a classic BPF program.

A Unix socket can be connected to through any mount, and the filter cannot see the address. So
none can be made, except as a connected pair, which can never be pointed elsewhere.
"""

import errno
import socket
import struct
from typing import NamedTuple


class _Calls(NamedTuple):
    """The numbers by which one kind of processor knows itself and the calls that are filtered."""

    architecture: int
    socket: int
    socketpair: int
    keyring: tuple[int, ...]


MACHINES = {
    "x86_64": _Calls(0xC000003E, 41, 53, (248, 249, 250)),
    "aarch64": _Calls(0xC00000B7, 198, 199, (217, 218, 219)),
}
_IO_URING_SETUP = 425  # A ring makes sockets without the system call.
_X32 = 0x40000000
_NETLINK = 16
# The instructions of classic BPF.
_LOAD = 0x20
_AND = 0x54
_EQUALS = 0x15
_AT_LEAST = 0x35
_RETURN = 0x06
# Offsets in the record of a call that the kernel gives the filter.
_NUMBER = 0
_ARCHITECTURE = 4
_FIRST_ARGUMENT = 16
_SECOND_ARGUMENT = 24
# What the filter can answer.
_ALLOW = 0x7FFF0000
_FAIL = 0x00050000


def program(machine: str) -> bytes:
    """The filter, in the form that bubblewrap's --seccomp option reads."""
    calls = MACHINES[machine]
    missing = _step(_RETURN, _FAIL | errno.ENOSYS)
    families = _one_of(socket.AF_INET, socket.AF_INET6, _NETLINK)
    kinds = _step(_AND, 0xF) + _one_of(socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
    steps = [
        _step(_LOAD, _ARCHITECTURE),
        _step(_EQUALS, calls.architecture, skip_if_true=1) + missing,
        _step(_LOAD, _NUMBER),
        _step(_AT_LEAST, _X32, skip_if_false=1) + missing,
        *(_when(number, missing) for number in (_IO_URING_SETUP, *calls.keyring)),
        _when(calls.socket, _step(_LOAD, _FIRST_ARGUMENT) + families),
        _when(calls.socketpair, _step(_LOAD, _SECOND_ARGUMENT) + kinds),
        _step(_RETURN, _ALLOW),
    ]
    return b"".join(steps)


def _one_of(*values: int) -> bytes:
    allowed = (_when(value, _step(_RETURN, _ALLOW)) for value in values)
    return b"".join(allowed) + _step(_RETURN, _FAIL | errno.EPERM)


def _when(value: int, steps: bytes) -> bytes:
    return _step(_EQUALS, value, skip_if_false=len(steps) // 8) + steps


def _step(code: int, value: int, *, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, value)
