"""A client of `pods/exec`, over a websocket or SPDY."""

from __future__ import annotations

import base64
import secrets
import socket
import struct
import time
from functools import cache

from . import shell_frames as frames
from .identities import PODS
from .lab import Lab
from .processes import LOOPBACK, PATIENCE, BenchError, Server
from .shell_source import PROMPT

WEBSOCKET, SPDY = "websocket", "SPDY/3.1"
# Thousands of shells share one context.
_tls = cache(Lab.tls)


class Shell:
    """Is open once it has seen the prompt."""

    def __init__(
        self, lab: Lab, server: Server, token: str, protocol: str, command: str, tty: bool = True
    ) -> None:
        self._name, self._is_spdy = server.child.name, protocol == SPDY
        query = "".join(f"command={word}&" for word in command.split())
        query += f"stdin=true&stdout=true&tty={str(tty).lower()}"
        head = [
            f"{'POST' if self._is_spdy else 'GET'} {PODS}/sample/exec?{query} HTTP/1.1",
            f"Host: {LOOPBACK}:{server.port}",
            f"Authorization: Bearer {token}",
            "Connection: Upgrade",
            f"Upgrade: {protocol}",
        ]
        if self._is_spdy:
            head += ["X-Stream-Protocol-Version: v4.channel.k8s.io", "Content-Length: 0"]
        else:
            head += [
                "Sec-WebSocket-Version: 13",
                "Sec-WebSocket-Protocol: v5.channel.k8s.io",
                f"Sec-WebSocket-Key: {base64.b64encode(secrets.token_bytes(16)).decode()}",
            ]
        plain = socket.create_connection((LOOPBACK, server.port), PATIENCE)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = _tls(lab).wrap_socket(plain, server_hostname=LOOPBACK)
        self._reader = self._socket.makefile("rb")
        self._socket.sendall("\r\n".join([*head, "", ""]).encode())
        if not (status := self._reader.readline()).startswith(b"HTTP/1.1 101"):
            raise server.child.failure(f"answered an upgrade with {status!r}")
        while self._reader.readline().strip():
            pass
        if self._is_spdy:
            blocks = frames.HeaderBlocks()
            for kind, stream in frames.STREAMS.items():
                opening = struct.pack(">IIH", stream, 0, 0) + blocks.next({"streamtype": kind})
                self._socket.sendall(frames.spdy(frames.SYN_STREAM, opening))
        elif tty:
            # kubectl does the same, and the gateway's notice waits for a sign of the client.
            self._socket.sendall(frames.websocket(b'\x04{"Width":80,"Height":24}', masked=True))
        self.greeting = self._read_until(PROMPT)

    def close(self) -> None:
        self._reader.close()
        self._socket.close()

    def echo(self) -> float:
        """Milliseconds from a key to its echo."""
        started = time.perf_counter()
        self._type(b"k")
        self._read_until(b"k")
        return (time.perf_counter() - started) * 1e3

    def download(self, size: int) -> float:
        """Seconds from a key until so many bytes have arrived. The shell is of no use afterwards.

        They are dropped undecrypted, or this client would be slower than the gateway.
        """
        with socket.fromfd(self._socket.fileno(), socket.AF_INET, socket.SOCK_STREAM) as raw:
            raw.settimeout(PATIENCE)
            buffer, left, started = bytearray(1 << 20), size, time.monotonic()
            self._type(b"\n")
            while left > 0:
                count = raw.recv_into(buffer, 0, socket.MSG_TRUNC)
                if not count or time.monotonic() > started + PATIENCE:
                    raise BenchError(f"{self._name} left {left} of {size} bytes of a shell unsent")
                left -= count
            return time.monotonic() - started

    def _type(self, key: bytes) -> None:
        if self._is_spdy:
            self._socket.sendall(frames.spdy(frames.STREAMS["stdin"], key))
        else:
            self._socket.sendall(frames.websocket(frames.STDIN + key, masked=True))

    def _read_until(self, end: bytes) -> bytes:
        output, deadline = b"", time.monotonic() + PATIENCE
        while not output.endswith(end):
            if time.monotonic() > deadline:
                raise BenchError(f"a shell through {self._name} printed {output!r}, not {end!r}")
            if self._is_spdy:
                stream, payload = frames.read_spdy(self._reader)
                output += payload if stream == frames.STREAMS["stdout"] else b""
            else:
                opcode, payload = frames.read_websocket(self._reader)
                if opcode == frames.CLOSE:
                    raise BenchError(f"{self._name} closed a shell: {payload!r}")
                output += payload[1:] if payload.startswith(frames.STDOUT) else b""
        return output
