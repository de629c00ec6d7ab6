"""A plain HTTP/1.1 server of large replies: `python -m compare.source PORT`.

It sends `?bytes=N` as a list or, when asked to upgrade, as websocket messages.
"""

from __future__ import annotations

import base64
import hashlib
import struct
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from .processes import LOOPBACK

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
# With its head, a message is 31,250 bytes: near the API server's 32 KiB, and a 32nd of a block.
PAYLOAD = b"\x01".ljust(31_246, b"x")
MESSAGE = struct.pack(">BBH", 0x82, 126, len(PAYLOAD)) + PAYLOAD
BLOCK = MESSAGE * 32


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        size = int(parse_qs(urlsplit(self.path).query).get("bytes", ["0"])[0])
        key = self.headers["Sec-WebSocket-Key"]
        if key:
            accept = hashlib.sha1((key + WEBSOCKET_GUID).encode()).digest()
            self.send_response(101)
            self.send_header("Connection", "Upgrade")
            self.send_header("Upgrade", "websocket")
            self.send_header("Sec-WebSocket-Accept", base64.b64encode(accept).decode())
            self.send_header("Sec-WebSocket-Protocol", self.headers["Sec-WebSocket-Protocol"])
        else:
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(size))
        self.end_headers()
        for sent in range(0, size, len(BLOCK)):
            self.wfile.write(BLOCK[: size - sent])
        if key:
            # The client closes first, so that no proxy cuts the tail off.
            self.close_connection = True
            self.rfile.read(1)


if __name__ == "__main__":
    ThreadingHTTPServer((LOOPBACK, int(sys.argv[1])), Handler).serve_forever()
