"""Whose the other end of a loopback connection is, among the users of this machine."""

import asyncio
import ipaddress
import os
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

import psutil

Address = tuple[str, int]

_ROOT = 0
_REMEMBERED = 4096

# From sock_diag(7): nlmsghdr with inet_diag_req_v2, and nlmsghdr with inet_diag_msg.
_QUESTION = struct.Struct("=IHH8x BB2xI 2s2s16s16s4xQ")
_ANSWER = struct.Struct("=4xH10x xB2x 48x 12xII")
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_ALL_STATES = 2**32 - 1
_NO_COOKIE = 2**64 - 1
_TCP_LISTEN = 10


class _End(NamedTuple):
    host: IPv4Address | IPv6Address
    port: int


class Peers:
    """Looks each connection up once."""

    def __init__(self) -> None:
        self._known: dict[Address, tuple[Address, int | None]] = {}
        # One thread, so that a crowd of new connections cannot take those that requests need.
        self._searches = ThreadPoolExecutor(1, "peers")

    async def user(self, client: Address, server: Address) -> int | None:
        """None if it cannot be told, as when the caller has already closed its socket."""
        connection, user = self._known.get(client, (None, None))
        # Uvicorn gives a connection's requests the same tuple. An equal one may be another user's, on a reused port.
        if connection is not client:
            user = await self._look_up(_end(client), _end(server))
            if len(self._known) >= _REMEMBERED:
                del self._known[next(iter(self._known))]
            self._known[client] = client, user
        return user

    async def _look_up(self, client: _End, server: _End) -> int | None:
        # Linux hides the sockets of root and of sshd from psutil, so there it serves only where a sandbox bars netlink.
        if sys.platform == "linux":
            with suppress(OSError):
                return _ask_linux(client, server)
        return await asyncio.get_running_loop().run_in_executor(self._searches, _search_processes, client, server)


def is_owner(user: int) -> bool:
    """Whether this user could read the service's files anyway."""
    return user in (os.geteuid(), _ROOT)


def plain_address(text: str) -> IPv4Address | IPv6Address:
    """A socket that serves both families shows an IPv4 address as `::ffff:127.0.0.1`."""
    address = ipaddress.ip_address(text)
    return getattr(address, "ipv4_mapped", None) or address


def _end(address: Address) -> _End:
    return _End(plain_address(address[0]), address[1])


def _ask_linux(client: _End, server: _End) -> int | None:
    """One look into the kernel's hash table, however many sockets and processes there are."""
    family = socket.AF_INET if client.host.version == 4 else socket.AF_INET6
    head = _QUESTION.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST
    ends = client.port.to_bytes(2), server.port.to_bytes(2), client.host.packed, server.host.packed
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_QUESTION.pack(*head, family, socket.IPPROTO_TCP, _ALL_STATES, *ends, _NO_COOKIE))
        answer = kernel.recv(_ANSWER.size)
    kind, state, user, inode = _ANSWER.unpack(answer.ljust(_ANSWER.size))
    # A closed socket has no inode, and reads as root's. For one that is gone, a listener on its port may be given.
    return user if kind == _SOCK_DIAG_BY_FAMILY and state != _TCP_LISTEN and inode else None


def _search_processes(client: _End, server: _End) -> int | None:
    """Finds only the owner's sockets. On macOS, listing all of them at once would need root."""
    # A caller is most often a process that has just started.
    for pid in reversed(psutil.pids()):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            user = process.uids().effective
            if is_owner(user) and (client, server) in _connections(process):
                return user
    return None


def _connections(process: psutil.Process) -> list[tuple[_End, _End]]:
    return [(_end(each.laddr), _end(each.raddr)) for each in process.net_connections("tcp") if each.raddr]
