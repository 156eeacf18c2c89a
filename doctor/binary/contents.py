"""Finding all the GPU code in an object, archive, library, program or bundle."""

import contextlib
import os
import stat
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from doctor.binary import archive, bundle, elf
from doctor.binary.span import Damaged, RecordLimit, Span
from envs.support.errors import UsageError

_FAT_BINARY, _PACKAGES = ".hip_fatbin", ".llvm.offloading"
_SECTIONS = (_FAT_BINARY.encode(), _PACKAGES.encode(), bundle.PLAIN)
_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_MOST_KINDS = 4096


@dataclass
class Contents:
    bundles: Counter[frozenset[str]] = field(default_factory=Counter)
    """How many bundles hold each set of targets. There is one bundle per source file."""
    unread: Counter[str] = field(default_factory=Counter)
    """How many members or sections were not read, by reason. They may hold more GPU code."""

    @property
    def targets(self) -> dict[str, int]:
        """Each target, with the number of bundles that hold it."""
        counts: Counter[str] = Counter()
        for held, count in self.bundles.items():
            counts.update(dict.fromkeys(held, count))
        return dict(sorted(counts.items()))

    def add(self, targets: frozenset[str]) -> None:
        if targets:
            self.bundles[targets] += 1
        if len(self.bundles) > _MOST_KINDS:
            raise Damaged(f"its bundles hold over {_MOST_KINDS} different sets of targets")


def held_targets(path: Path | str) -> set[str]:
    """Canonical ids of all GPU code in the file. Empty for one that has only host code."""
    return set(read_contents(Path(path)).targets)


def read_contents(path: Path) -> Contents:
    contents = Contents()
    try:
        with _opened(path, RecordLimit()) as file:
            if file.peek(len(archive.MAGIC)) in (archive.MAGIC, archive.THIN_MAGIC):
                _read_archive(file, path.parent, contents)
            elif not _read_object(file, contents):
                raise Damaged("it is not an ELF file, archive or offload bundle")
    except Damaged as error:
        raise UsageError(f"{path}: cannot be read: {error}") from None
    return contents


@contextlib.contextmanager
def _opened(path: Path, limit: RecordLimit) -> Iterator[Span]:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not block
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise UsageError(f"{path}: not a regular file")
        yield Span(descriptor, 0, status.st_size, limit)
    finally:
        os.close(descriptor)


def _read_archive(file: Span, folder: Path, contents: Contents) -> None:
    for name, member in archive.members(file):
        try:
            if member is not None:
                _read_object(member, contents)
                continue
            with _opened(folder / name.replace("\0", ""), file.limit) as outside:
                file.limit.spend(outside.size >> 16)  # it may name one large file many times
                _read_object(outside, contents)
        except Damaged as error:
            raise Damaged(f"member {name[:200]}: {error}") from None


def _read_object(file: Span, contents: Contents) -> bool:
    """False if this kind of file cannot hold GPU code."""
    head = file.peek(len(bundle.PLAIN))
    if head.startswith(elf.MAGIC):
        _read_elf(file, contents)
    elif head.startswith(bundle.MAGICS):
        _read_bundles(file, contents)
    elif head.startswith(_BITCODE):
        contents.unread["LLVM bitcode, as from -flto; inspect what is linked from it"] += 1
    else:
        return False
    return True


def _read_elf(file: Span, contents: Contents) -> None:
    if target := elf.code_object_target(file):
        contents.add(frozenset([target]))
        return
    relocatable = set()
    room = file.size
    for name, section in elf.sections(file, _SECTIONS):
        if name.startswith(bundle.PLAIN.decode()):  # -fgpu-rdc: a section for each target
            relocatable.add(bundle.entry_target(name))
        elif name not in (_FAT_BINARY, _PACKAGES):
            continue
        elif section is None:
            contents.unread["the GPU code was split off into another file"] += 1
        elif (room := room - section.size) < 0:
            raise Damaged("its sections overlap")
        else:
            _read_bundles(section, contents)
    contents.add(frozenset(filter(None, relocatable)))


def _read_bundles(section: Span, contents: Contents) -> None:
    if not section.peek(len(bundle.PACKAGE)).startswith(bundle.PACKAGE):
        for targets in bundle.bundles(section):
            contents.add(targets)
    else:  # each package has one target, and together they stand for one source file
        contents.add(frozenset(t for targets in bundle.bundles(section) for t in targets))
