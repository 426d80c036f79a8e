"""Connections that send a byte a second, at a server of the test's own on loopback."""

import asyncio
import contextlib
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from tornado.netutil import bind_sockets
from werkzeug import Response

from coordinator.server import connections
from coordinator.server.tls import self_signed, tls_context
from study_packages.trust.signed_requests import HEADER

SENDERS = 200
HANDSHAKE = b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03"  # how a greeting of 512 bytes begins


def post(path, length, more=""):
    return f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {length}\r\n{more}\r\n".encode()


def begun(port, context, start):
    """Opens a connection and sends the start of a request, or of a handshake."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=30)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    if start != HANDSHAKE:
        connection = context.wrap_socket(connection, server_hostname="127.0.0.1")
    connection.sendall(start)
    return connection


@contextlib.contextmanager
def trickling(senders):
    done = threading.Event()

    def trickle():
        while True:
            for connection in senders:
                connection.sendall(b"a")
            if done.wait(1):
                return

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(trickle)
        try:
            yield
        finally:
            done.set()
    sending.result()


def is_still_awaited(connection):
    connection.setblocking(False)
    try:
        connection.recv(1)
    except (BlockingIOError, ssl.SSLWantReadError):
        return True
    except OSError:
        return False  # it was reset
    return False


@pytest.mark.parametrize("part", ["handshake", "headers", "form", "signed body", "refused body"])
@pytest.mark.sampled(2)
def test_a_submission_lands_within_5_s_among_200_slow_senders(served, study, site, part, whole):
    signature = f"{HEADER}: {site.header('POST', study.results)[HEADER]}\r\n"
    start = {
        "handshake": HANDSHAKE,
        "headers": b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nSlow: ",
        "form": post("/sign-in", 1000, "Content-Type: application/x-www-form-urlencoded\r\n"),
        "signed body": post(study.results, 10**6, signature),
        "refused body": post(study.results, 10**6),
    }[part]
    context = ssl.create_default_context(cafile=served.certificate)
    retries, data = [], site.result(study)
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        opened = pool.map(lambda _: begun(served.port, context, start), range(SENDERS))
        senders = [stack.enter_context(connection) for connection in opened]
        with trickling(senders):
            time.sleep(10 if whole else 0)
            started = time.monotonic()
            receipt = site.client(retries.append).submit(study.digest, data)
            seconds = time.monotonic() - started
        if part == "refused body":
            assert all(connection.recv(12) == b"HTTP/1.1 401" for connection in senders)
        else:
            assert all(map(is_still_awaited, senders))
    print(f"{part}: {seconds:.3f} s")
    assert (receipt.is_new, retries, data in served.stored().values()) == (True, [], True)
    assert seconds < 5
    assert "Traceback" not in served.log()


def while_serving(served, action):
    """Calls `action` with the port and TLS context of a server in this process, whose limits a test can lower."""
    certificate, key = self_signed(served.home, ["127.0.0.1"])

    async def serve():
        server = connections.Requests(Response(), threads, 1000, lambda _: False).server(tls_context(certificate, key))
        [listener] = bind_sockets(0, "127.0.0.1")
        server.add_socket(listener)
        try:
            context = ssl.create_default_context(cafile=certificate)
            return await asyncio.to_thread(action, listener.getsockname()[1], context)
        finally:
            server.stop()
            await server.close_all_connections()

    with ThreadPoolExecutor(2) as threads:
        return threads.submit(asyncio.run, serve()).result()


@pytest.mark.parametrize("start", [HANDSHAKE, b"GET / HTTP/1.1\r\nSlow: ", post("/", 1000), post("/", 10**6)])
def test_a_sender_that_never_finishes_is_dropped(served, monkeypatch, start):
    monkeypatch.setattr(connections, "WAIT_SECONDS", 0.5)

    def is_dropped(port, context):
        with begun(port, context, start) as connection:
            try:
                for _ in range(100):
                    connection.sendall(b"a")
                    time.sleep(0.1)
            except OSError:
                return True
        return False

    assert while_serving(served, is_dropped)


def test_the_oldest_connection_makes_room_for_a_new_one(served, monkeypatch):
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", 3)

    def ask_among_three(port, context):
        with contextlib.ExitStack() as stack:
            slow = [stack.enter_context(begun(port, context, post("/", 1000))) for _ in range(3)]
            status = stack.enter_context(begun(port, context, post("/", 0))).recv(12)
            return status, [is_still_awaited(connection) for connection in slow]

    assert while_serving(served, ask_among_three) == (b"HTTP/1.1 200", [False, True, True])
