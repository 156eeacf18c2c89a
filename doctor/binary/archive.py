"""The members of a static library: GNU, BSD or thin."""

from collections.abc import Iterator

from doctor.binary.span import Damaged, Span

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER_BYTES = 60
_SYMBOL_TABLES = ("/", "/SYM64/", "__.SYMDEF", "__.SYMDEF SORTED")
_LONGEST_NAME = 4096


def members(file: Span) -> Iterator[tuple[str, Span | None]]:
    """Each member's name and content. A thin archive has only names, which are paths."""
    thin = file.peek(len(THIN_MAGIC)) == THIN_MAGIC
    offset, long_names = len(MAGIC), None
    while offset < file.size:
        file.limit.spend(4)
        name, size = _header(file, offset)
        offset += _HEADER_BYTES
        if thin and name != "//" and name not in _SYMBOL_TABLES:
            yield _full_name(name, long_names), None
            continue
        content = file.part(offset, size, f"member {_full_name(name, long_names)}")
        offset += size + size % 2
        if name.startswith("#1/") and name[3:].isdigit():
            length = int(name[3:])
            name, content = content.text(0, min(length, _LONGEST_NAME)), content.rest(length)
        if name == "//":
            long_names = content
        elif name not in _SYMBOL_TABLES:
            yield _full_name(name, long_names), content


def _header(file: Span, offset: int) -> tuple[str, int]:
    name, size, end = file.unpack("16s32x10s2s", offset, "an archive header")
    if end != b"`\n" or not size.strip().isdigit():
        raise Damaged(f"there is no archive header at byte {offset}")
    return name.decode("ascii", "replace").strip(), int(size)


def _full_name(name: str, long_names: Span | None) -> str:
    if long_names is not None and name.startswith("/") and name[1:].isdigit():
        name = long_names.text(int(name[1:]), _LONGEST_NAME).partition("\n")[0]
    return name.removesuffix("/")
