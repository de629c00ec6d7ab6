"""The two framings of a shell, as far as the benchmark's client and server need them."""

from __future__ import annotations

import io
import struct
import zlib
from collections.abc import Mapping

STDIN, STDOUT = b"\x00", b"\x01"
BINARY, CLOSE = 2, 8
CONTROL = 0x8003_0000
SYN_STREAM, SYN_REPLY = CONTROL | 1, CONTROL | 2
# Clients open them in this order, so the server need not read their headers.
STREAMS = {"error": 1, "stdin": 3, "stdout": 5}
MASK = b"\x11\x22\x33\x44"


def websocket(payload: bytes, *, masked: bool = False) -> bytes:
    flag, size = 0x80 * masked, len(payload)
    length = bytes([flag | size]) if size < 126 else struct.pack(">BH", flag | 126, size)
    return bytes([0x80 | BINARY]) + length + (MASK + _xor(payload, MASK) if masked else payload)


def read_websocket(reader: io.BufferedIOBase) -> tuple[int, bytes]:
    """The opcode and the payload."""
    first, second = _exactly(reader, 2)
    size = second & 0x7F
    if size >= 126:
        size = int.from_bytes(_exactly(reader, 2 if size == 126 else 8), "big")
    mask = _exactly(reader, 4) if second & 0x80 else None
    payload = _exactly(reader, size)
    return first & 0xF, _xor(payload, mask) if mask else payload


def spdy(first_word: int, payload: bytes) -> bytes:
    return struct.pack(">II", first_word, len(payload)) + payload


def read_spdy(reader: io.BufferedIOBase) -> tuple[int, bytes]:
    """The stream, or the kind of control frame, and the payload."""
    first_word, flags_and_size = struct.unpack(">II", _exactly(reader, 8))
    return first_word, _exactly(reader, flags_and_size & 0xFF_FFFF)


class HeaderBlocks:
    """One direction's compressed SPDY headers."""

    def __init__(self) -> None:
        self._context = zlib.compressobj()

    def next(self, headers: Mapping[str, str]) -> bytes:
        texts = [text.encode() for pair in headers.items() for text in pair]
        block = struct.pack(">I", len(headers))
        block += b"".join(struct.pack(">I", len(text)) + text for text in texts)
        return self._context.compress(block) + self._context.flush(zlib.Z_SYNC_FLUSH)


def _exactly(reader: io.BufferedIOBase, size: int) -> bytes:
    if len(data := reader.read(size)) < size:
        raise ConnectionResetError("the shell's connection ended")
    return data


def _xor(payload: bytes, mask: bytes) -> bytes:
    return bytes(byte ^ mask[index % 4] for index, byte in enumerate(payload))
