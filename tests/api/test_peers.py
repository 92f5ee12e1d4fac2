"""Both ways of telling a caller's user, on real sockets."""

import asyncio
import os
import socket
import struct
import sys
from contextlib import ExitStack

import pytest

from app.api.peers import Peers
from tests.service import require


@pytest.fixture(params=["linux", "darwin"])
def user_of(request, monkeypatch):
    peers = Peers()

    def look_up(client, server):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", request.param if sys.platform == "linux" else sys.platform)
            return asyncio.run(peers.user(client, server))

    return look_up


@pytest.fixture
def connect():
    """Gives the caller's socket, and the two addresses as the server sees them."""
    with ExitStack() as stack:

        def connected(listening="127.0.0.1", calling="127.0.0.1"):
            require("IPv6", ":" not in listening + calling or socket.has_dualstack_ipv6())
            family = socket.AF_INET6 if ":" in listening else socket.AF_INET
            server = socket.create_server((listening, 0), family=family, dualstack_ipv6="ffff" in listening)
            stack.enter_context(server)
            caller = stack.enter_context(socket.create_connection((calling, server.getsockname()[1])))
            accepted = stack.enter_context(server.accept()[0])
            return caller, accepted.getpeername()[:2], accepted.getsockname()[:2]

        yield connected


@pytest.mark.parametrize(
    ("listening", "calling"),
    [("127.0.0.1",) * 2, ("::1",) * 2, ("::ffff:127.0.0.1", "127.0.0.1"), ("127.0.0.1", "::ffff:127.0.0.1")],
)
def test_the_caller_is_told_in_either_family(user_of, connect, listening, calling):
    caller, *ends = connect(listening, calling)
    caller.shutdown(socket.SHUT_WR)
    assert user_of(*ends) == os.geteuid()


def test_a_connection_is_decided_once_and_a_closed_socket_is_nobodys(user_of, connect):
    caller, client, server = connect()
    assert user_of(client, server) == os.geteuid()
    caller.close()
    assert user_of(client, server) == os.geteuid()
    assert user_of((client[0], client[1]), server) is None


def test_a_listener_on_a_vanished_callers_port_does_not_vouch_for_it(user_of, connect):
    caller, client, server = connect()
    caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    caller.close()
    with socket.create_server(client):
        assert user_of(client, server) is None
