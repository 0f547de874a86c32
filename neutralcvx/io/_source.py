"""A file's bytes, unpacked, and never more of them than the limit."""

import io
import lzma
import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa

from neutralcvx.io._cells import count, quote
from neutralcvx.io._limits import check_size

_BLOCK_BYTES = 2**24
_HELD_BYTES = 2**27
_UNPACKERS: dict[str, Callable[[bytes], Any]] = {
    ".gz": lambda packed: pa.input_stream(pa.py_buffer(packed), "gzip"),
    ".bz2": lambda packed: pa.input_stream(pa.py_buffer(packed), "bz2"),
    ".zst": lambda packed: pa.input_stream(pa.py_buffer(packed), "zstd"),
    ".xz": lambda packed: lzma.LZMAFile(io.BytesIO(packed)),  # noqa: SIM115 (in memory)
}


def read_bytes(path: Path) -> bytes:
    """The content of a file, a pipe or, for "-", standard input."""
    if str(path) == "-":
        return b"".join(_blocks(sys.stdin.buffer))
    check_size(path.stat().st_size)
    with path.open("rb") as file:
        return file.read() if path.is_file() else b"".join(_blocks(file))


def unpack(content: bytes, path: PurePath) -> tuple[bytes, str]:
    """The table inside a file that may be compressed, and the extension that names its format."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        return _only_member(content)
    if suffix not in _UNPACKERS:
        return content, suffix
    held, size = [], 0
    for block in _blocks(_UNPACKERS[suffix](content)):
        size += len(block)
        if size <= _HELD_BYTES:
            held.append(block)
    # A large table is unpacked twice, so that one past the limit is refused without being held.
    blocks = held if size <= _HELD_BYTES else _blocks(_UNPACKERS[suffix](content))
    return b"".join(blocks), PurePath(path.stem).suffix.lower()


def _blocks(stream: Any) -> Iterator[bytes]:
    size = 0
    while block := stream.read(_BLOCK_BYTES):
        size += len(block)
        check_size(size)
        yield block


def _only_member(content: bytes) -> tuple[bytes, str]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = [
            member
            for member in archive.infolist()
            # macOS adds hidden files of its own to an archive.
            if not member.is_dir() and not PurePath(member.filename).name.startswith(".")
        ]
        if len(members) != 1:
            raise ValueError(
                f"it is a zip archive of {count(len(members), 'file')} "
                f"({quote(member.filename for member in members)}). Unpack it, and name the table."
            )
        check_size(members[0].file_size)
        with archive.open(members[0]) as member:
            return b"".join(_blocks(member)), PurePath(members[0].filename).suffix.lower()
