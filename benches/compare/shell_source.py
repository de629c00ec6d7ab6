"""A stand-in for an API server or a kubelet: `python -m compare.shell_source PORT`.

The command `sh` prints a prompt and echoes. `text N` and `binary N` answer a key with N bytes.
"""

from __future__ import annotations

import base64
import contextlib
import hashlib
import random
import ssl
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from . import shell_frames as frames
from .processes import LOOPBACK
from .source import WEBSOCKET_GUID

PROMPT = b"\x1b[1;32mroot@sample\x1b[0m:/# "
# The size of Go's copy buffer, and so of a busy shell's frames.
FRAME_BYTES = 32 << 10
BLOCK_BYTES = 32 * FRAME_BYTES


@cache
def pieces(kind: str) -> list[bytes]:
    """The text is a coloured log, with the quotes, escapes and accents that cost a recorder."""
    chance = random.Random(0)
    block = chance.randbytes(BLOCK_BYTES)
    if kind == "text":
        block = "".join(
            f'12:00:{line % 60:02} \x1b[32mINFO\x1b[0m msg="served a request" status=200 '
            f"path=/orders/{chance.getrandbits(48):x} took={chance.randrange(999)}µs\r\n"
            for line in range(BLOCK_BYTES // 80)
        ).encode()
    return [block[start : start + FRAME_BYTES] for start in range(0, BLOCK_BYTES, FRAME_BYTES)]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if not self.headers["Upgrade"]:
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        self.close_connection = True
        command = parse_qs(urlsplit(self.path).query)["command"]
        self.send_response(101)
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", self.headers["Upgrade"])
        with contextlib.suppress(OSError):
            if key := self.headers["Sec-WebSocket-Key"]:
                self._websocket(command, key)
            else:
                self._spdy(command)

    do_POST = do_GET

    def _websocket(self, command: Sequence[str], key: str) -> None:
        accept = hashlib.sha1((key + WEBSOCKET_GUID).encode()).digest()
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(accept).decode())
        self.send_header("Sec-WebSocket-Protocol", self.headers["Sec-WebSocket-Protocol"])
        self.end_headers()

        def keys() -> Iterator[bytes]:
            while (frame := frames.read_websocket(self.rfile))[0] != frames.CLOSE:
                if frame[1].startswith(frames.STDIN):
                    yield frame[1][1:]

        self._run(command, keys(), lambda data: frames.websocket(frames.STDOUT + data))

    def _spdy(self, command: Sequence[str]) -> None:
        self.send_header("X-Stream-Protocol-Version", "v4.channel.k8s.io")
        self.end_headers()
        blocks = frames.HeaderBlocks()

        def read() -> tuple[int, bytes]:
            kind, payload = frames.read_spdy(self.rfile)
            if kind == frames.SYN_STREAM:
                self.wfile.write(frames.spdy(frames.SYN_REPLY, payload[:4] + blocks.next({})))
            return kind, payload

        def keys() -> Iterator[bytes]:
            while True:
                kind, payload = read()
                if kind == frames.STREAMS["stdin"] and payload:
                    yield payload

        for _ in frames.STREAMS:
            while read()[0] != frames.SYN_STREAM:
                pass
        self._run(command, keys(), lambda data: frames.spdy(frames.STREAMS["stdout"], data))

    def _run(
        self, command: Sequence[str], keys: Iterator[bytes], frame: Callable[[bytes], bytes]
    ) -> None:
        block = b"" if command[0] == "sh" else b"".join(map(frame, pieces(command[0])))
        self.wfile.write(frame(PROMPT))
        for key in keys:
            if not block:
                self.wfile.write(frame(key))
                continue
            for _ in range(0, int(command[1]), BLOCK_BYTES):
                self.wfile.write(block)


if __name__ == "__main__":
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem")
    server = ThreadingHTTPServer((LOOPBACK, int(sys.argv[1])), Handler)
    server.socket = context.wrap_socket(
        server.socket, server_side=True, do_handshake_on_connect=False
    )
    server.serve_forever()
