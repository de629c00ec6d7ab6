"""Just enough of an HTTP/2 client for what h2load cannot do.

h2load paces requests in bursts, at most one each 10 ms, and does not tell when a stream is open.
"""

from __future__ import annotations

import select
import socket
import ssl
import struct
from collections.abc import Callable, Iterator

from .lab import Lab
from .processes import LOOPBACK, PATIENCE, BenchError, Server

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM = ACK = 1
END_HEADERS = 4
INITIAL_WINDOW_SIZE = 4
FRAME_HEAD = struct.Struct(">IBI")
# HPACK's static table.
AUTHORITY, PATH, ACCEPT, AUTHORIZATION = 1, 4, 19, 23
METHOD_GET, SCHEME_HTTPS, STATUS_200 = b"\x82", b"\x87", b"\x88"
FIRST_DYNAMIC = 62


class Connection:
    """Sends one GET again and again. Any reply but 200 is an error."""

    def __init__(
        self,
        lab: Lab,
        server: Server,
        path: str,
        token: str,
        accept: str | None = None,
        on_data: Callable[[int, bytes], None] | None = None,
    ) -> None:
        self._name, self._on_data = server.child.name, on_data
        plain = socket.create_connection((LOOPBACK, server.port), PATIENCE)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = lab.tls("h2").wrap_socket(plain, server_hostname=LOOPBACK)
        if self._socket.selected_alpn_protocol() != "h2":
            raise BenchError(f"{self._name} does not offer HTTP/2")
        fields = {
            AUTHORITY: f"{LOOPBACK}:{server.port}",
            PATH: path,
            AUTHORIZATION: f"Bearer {token}",
            **({ACCEPT: accept} if accept else {}),
        }
        start = METHOD_GET + SCHEME_HTTPS
        self._first = start + b"".join(_remembered(*field) for field in fields.items())
        # Like any real client, it names the fields by index once they have been sent.
        self._later = start + bytes(0x80 + FIRST_DYNAMIC + i for i in reversed(range(len(fields))))
        self._next_stream = 1
        self._received = b""
        self.accepted = 0
        self._socket.sendall(PREFACE)
        # More than any scenario reads, so the windows never need topping up.
        self._send(SETTINGS, 0, 0, struct.pack(">HI", INITIAL_WINDOW_SIZE, 1 << 30))
        self._send(WINDOW_UPDATE, 0, 0, struct.pack(">I", 1 << 30))

    def close(self) -> None:
        self._socket.close()

    def fileno(self) -> int:
        return self._socket.fileno()

    def request(self) -> int:
        stream = self._next_stream
        self._next_stream += 2
        block = self._first if stream == 1 else self._later
        self._send(HEADERS, END_STREAM | END_HEADERS, stream, block)
        return stream

    def poll(self, seconds: float) -> list[int]:
        """Waits at most so long for input, and returns the streams that it ends."""
        if not self._socket.pending() and not select.select([self._socket], [], [], seconds)[0]:
            return []
        self._socket.setblocking(False)
        try:
            chunk = self._socket.recv(1 << 16)
        except ssl.SSLWantReadError:
            return []
        finally:
            self._socket.settimeout(PATIENCE)
        if not chunk:
            raise BenchError(f"{self._name} closed an HTTP/2 connection")
        self._received += chunk
        ended = []
        for kind, flags, stream, payload in self._frames():
            if kind in (RST_STREAM, GOAWAY):
                raise BenchError(f"{self._name} reset a stream or a connection: {payload!r}")
            if kind in (SETTINGS, PING) and not flags & ACK:
                self._send(kind, ACK, 0, payload if kind == PING else b"")
            if kind == HEADERS:
                if not _is_200(payload):
                    raise BenchError(f"{self._name} answered other than 200: {payload!r}")
                self.accepted += 1
            if kind == DATA and self._on_data:
                self._on_data(stream, payload)
            if kind in (HEADERS, DATA) and flags & END_STREAM:
                ended.append(stream)
        return ended

    def _frames(self) -> Iterator[tuple[int, int, int, bytes]]:
        while len(self._received) >= FRAME_HEAD.size:
            length_and_kind, flags, stream = FRAME_HEAD.unpack_from(self._received)
            end = FRAME_HEAD.size + (length_and_kind >> 8)
            if len(self._received) < end:
                return
            payload, self._received = self._received[FRAME_HEAD.size : end], self._received[end:]
            yield length_and_kind & 0xFF, flags, stream, payload

    def _send(self, kind: int, flags: int, stream: int, payload: bytes) -> None:
        self._socket.sendall(FRAME_HEAD.pack(len(payload) << 8 | kind, flags, stream) + payload)


def _remembered(name_index: int, value: str) -> bytes:
    """A literal field that the peer adds to its table."""
    length, rest = [min(len(value), 127)], len(value) - 127
    while rest >= 128:
        length.append(rest % 128 + 128)
        rest //= 128
    if rest >= 0:
        length.append(rest)
    return bytes([0x40 + name_index, *length]) + value.encode()


def _is_200(block: bytes) -> bool:
    # HAProxy may first announce an empty table.
    return block.removeprefix(b"\x20").startswith(STATUS_200)
