"""Reading an ELF file's header, and a few of its sections by name.

A general reader builds an object for each section, and template libraries have millions.
"""

import struct
from collections.abc import Iterator

from doctor.binary.span import Damaged, Span
from doctor.targets.gpu_table import processors
from doctor.targets.ids import Target, without_foreign_features

MAGIC = b"\x7fELF"
_AMDGPU = 224
_NO_BITS = 8
_EXTENDED_INDEX = 0xFFFF
_SECTION = "IIQQQQIIQQ"
_SECTION_BYTES = 64
_MOST_TABLE_BYTES = 64 << 20


def code_object_target(file: Span) -> str | None:
    """The target, if the file is itself GPU code, as a .hsaco or .co is."""
    abi, machine, flags = file.unpack("<8xB9xH28xI", 0, "the ELF header")
    if machine != _AMDGPU:
        return None
    named = (entry.name for entry in processors().values() if entry.elf == flags & 0xFF)
    name = next(named, f"amdgcn-machine-{flags & 0xFF:#x}")
    if abi < 2:  # before code object version 4, a feature was always on or off
        return str(without_foreign_features(Target(name, bool(flags & 0x200), bool(flags & 0x100))))
    modes = (None, None, False, True)
    return str(Target(name, modes[flags >> 10 & 3], modes[flags >> 8 & 3]))


def sections(file: Span, prefixes: tuple[bytes, ...]) -> Iterator[tuple[str, Span | None]]:
    """The sections with one of these name prefixes. A NOBITS section has no span."""
    width, encoding = file.unpack("4xBB", 0, "the ELF header")
    if width not in (1, 2) or encoding not in (1, 2):
        raise Damaged("its ELF header states no valid word size and byte order")
    if width == 1:  # HIP has no 32-bit hosts
        return
    order = "<" if encoding == 1 else ">"
    table, names = _tables(file, order)
    if not any(prefix in names for prefix in prefixes):
        return
    for name_at, kind, _, _, offset, size, *_ in struct.iter_unpack(order + _SECTION, table):
        if names.startswith(prefixes, name_at):
            file.limit.spend()
            name = names[name_at : name_at + 256].partition(b"\0")[0].decode(errors="replace")
            yield name, None if kind == _NO_BITS else file.part(offset, size, f"section {name}")


def _tables(file: Span, order: str) -> tuple[bytes, bytes]:
    """The section headers and their names."""
    start, entry_size, count, names_index = file.unpack(f"{order}40xQ10xHHH", 0, "the ELF header")
    if not start:
        raise Damaged("its section table was stripped, so its GPU code cannot be found")
    if entry_size != _SECTION_BYTES:
        raise Damaged(f"its section headers are {entry_size} bytes each, not {_SECTION_BYTES}")
    first = file.unpack(order + _SECTION, start, "the section table")
    count = count or first[5]
    names_index = first[6] if names_index == _EXTENDED_INDEX else names_index
    table = _load(file.part(start, count * _SECTION_BYTES, "the section table"))
    if names_index >= count:
        raise Damaged("its section names are said to be in a section that it lacks")
    offset, size = struct.unpack_from(f"{order}24xQQ", table, names_index * _SECTION_BYTES)
    return table, _load(file.part(offset, size, "the table of section names"))


def _load(table: Span) -> bytes:
    if table.size > _MOST_TABLE_BYTES:
        raise Damaged(f"one of its section tables is over {_MOST_TABLE_BYTES >> 20} MB")
    return table.peek(table.size)
