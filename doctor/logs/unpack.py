"""Unpacking compressed files and archives, recognised by their first bytes, within size limits."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from doctor.logs.blocks import SNIFF_BYTES, is_binary
from envs.support.errors import ProductError, UsageError

MAX_DEPTH = 3
MAX_MEMBERS = 2000
MAX_RATIO = 200
FREE_BYTES = 256 << 20
"""Unpacked data may pass `MAX_RATIO` times the packed size only up to this."""
MAX_SPOOLED_BYTES = 1 << 30

Logs = Iterator[tuple[str, IO[bytes]]]


def unpack(name: str, stream: IO[bytes], *, skip_binary: bool = False) -> Logs:
    """The logs in `stream`: itself, what it decompresses to, or the text files that it holds."""
    meter = _Meter(name)
    found = False
    for log in _layer(name, _Reader(name, stream, meter.packed), meter, 0):
        found = True
        yield log
    if not found and not skip_binary:
        raise UsageError(
            f"{name}: binary data, not a log. For a program, try `rocm-doctor inspect`."
        )


class _Meter:
    """Stops a decompression bomb. One meter covers every layer and member of one input."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.read = self.made = self.members = 0

    def packed(self, size: int) -> None:
        self.read += size

    def unpacked(self, size: int) -> None:
        self.made += size
        if self.made > max(FREE_BYTES, MAX_RATIO * self.read):
            raise UsageError(
                f"{self.name}: unpacks to over {FREE_BYTES >> 20} MB and over {MAX_RATIO} times "
                "its size, like a decompression bomb. If it is a log, unpack it and pipe it in."
            )

    def member(self) -> None:
        self.members += 1
        if self.members > MAX_MEMBERS:
            raise UsageError(f"{self.name}: holds more than {MAX_MEMBERS} files")


@contextmanager
def _readable(name: str) -> Iterator[None]:
    """Each decompressor has errors of its own, and damaged input can raise nearly any."""
    try:
        yield
    except ProductError:
        raise
    except Exception as error:
        raise UsageError(f"{name}: damaged, cut short or unreadable: {error}") from None


class _Reader(io.RawIOBase):
    """A stream whose first bytes can be looked at, and whose every read is counted."""

    def __init__(self, name: str, stream: IO[bytes], count: Callable[[int], None]) -> None:
        self._name, self._stream, self._count = name, stream, count
        self._unread = b""
        while len(self._unread) < SNIFF_BYTES and (more := self._fetch(SNIFF_BYTES)):
            self._unread += more
        self.head = self._unread

    def read(self, size: int = -1) -> bytes:
        if not self._unread:
            return self._fetch(size)
        size = len(self._unread) if size < 0 else size
        data, self._unread = self._unread[:size], self._unread[size:]
        return data + self._fetch(size - len(data)) if len(data) < size else data

    def _fetch(self, size: int) -> bytes:
        with _readable(self._name):
            data = self._stream.read(size)
        self._count(len(data))
        return data


def _layer(name: str, reader: _Reader, meter: _Meter, depth: int) -> Logs:
    stream = cast(IO[bytes], reader)
    opener = next(
        (opener for at, magic, opener in _FORMATS if reader.head.startswith(magic, at)), None
    )
    if opener is None:
        if not is_binary(reader.head):
            yield name, stream
        return
    if depth == MAX_DEPTH:
        raise UsageError(f"{name}: packed more than {MAX_DEPTH} levels deep")
    with _readable(name):
        for inner_name, inner in opener(name, stream):
            meter.member()
            yield from _layer(
                inner_name, _Reader(inner_name, inner, meter.unpacked), meter, depth + 1
            )


def _gzip(name: str, stream: IO[bytes]) -> Iterator[tuple[str, Any]]:
    import gzip

    yield name, gzip.GzipFile(fileobj=stream, mode="rb")


def _xz(name: str, stream: IO[bytes]) -> Iterator[tuple[str, Any]]:
    import lzma

    with lzma.open(stream) as content:
        yield name, content


def _bzip2(name: str, stream: IO[bytes]) -> Iterator[tuple[str, Any]]:
    import bz2

    yield name, bz2.BZ2File(stream)


def _zstd(name: str, stream: IO[bytes]) -> Iterator[tuple[str, Any]]:
    from envs.support.zstd import zstd

    yield name, zstd.ZstdFile(stream)


def _tar(name: str, stream: IO[bytes]) -> Iterator[tuple[str, Any]]:
    import tarfile

    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            content = archive.extractfile(member) if member.isfile() else io.BytesIO()
            yield f"{name}!{member.name}", content


def _zip(name: str, stream: IO[bytes]) -> Iterator[tuple[str, Any]]:
    import tempfile
    import zipfile

    # A zip file is read from its end, which a pipe or a download does not allow.
    with tempfile.TemporaryFile() as spool:
        while data := stream.read(1 << 20):
            if spool.write(data) and spool.tell() > MAX_SPOOLED_BYTES:
                raise UsageError(
                    f"{name}: a zip file over {MAX_SPOOLED_BYTES >> 30} GB. Unpack it."
                )
        with zipfile.ZipFile(spool) as archive:
            for member in archive.infolist():
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise UsageError(f"{name}: {member.filename} is not deflated. Unpack it.")
                yield f"{name}!{member.filename}", archive.open(member)


_FORMATS = (
    (0, b"\x1f\x8b", _gzip),
    (0, b"\xfd7zXZ\x00", _xz),
    (0, b"\x28\xb5\x2f\xfd", _zstd),
    (4, b"1AY&SY", _bzip2),
    (0, b"PK\x03\x04", _zip),
    (257, (b"ustar\x00", b"ustar  \x00"), _tar),
)
