"""Clang's containers for GPU code. Only their tables are read, never the code."""

import re
import struct
import zlib
from collections.abc import Iterator

from doctor.binary.span import CHUNK, Damaged, Span
from doctor.targets.ids import SPIRV, parse_id
from envs.support.zstd import zstd

PLAIN, COMPRESSED, PACKAGE = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB", b"\x10\xff\x10\xad"
MAGICS = (PLAIN, COMPRESSED, PACKAGE)
_MOST_ENTRIES = 256
_MOST_TABLE_BYTES = 1 << 15
# What follows the magic, version and method. Version 1 does not state the bundle's size.
_COMPRESSED_HEADERS = {1: "<8x12x", 2: "<8xI12x", 3: "<8xQ16x"}
_ZLIB, _ZSTD = 0, 1
_ALIGNMENT = 4096


def bundles(section: Span) -> Iterator[frozenset[str]]:
    """The targets of each bundle. The linker leaves one per source file, with zeros between."""
    offset = 0
    while (offset := section.after_padding(offset)) < section.size:
        rest = section.rest(offset)
        head = rest.peek(len(PLAIN))
        if head == PLAIN:
            ids, size = _table(rest.peek(_MOST_TABLE_BYTES))
        elif head.startswith(COMPRESSED):
            ids, size = _compressed(rest)
        elif head.startswith(PACKAGE):
            ids, size = _package(rest)
        else:
            raise Damaged(f"there is no offload bundle at byte {rest.start}")
        rest.part(0, size, "an offload bundle")
        section.limit.spend(2 + len(ids))
        yield frozenset(filter(None, map(entry_target, ids)))
        offset += size


def entry_target(entry_id: str) -> str | None:
    """The target in an id such as hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+. None for the host."""
    if "spirv64-amd" in entry_id:
        return SPIRV
    if not (match := re.search(r"amdgcn-amd-amdhsa-(?:\w*-)?(gfx[a-z0-9:+-]{1,60})", entry_id)):
        return None
    try:
        return str(parse_id(match[1]))
    except ValueError:
        return match[1]


def _table(data: bytes) -> tuple[list[str], int]:
    """The entry ids of a plain bundle, and its size."""
    try:
        (count,) = struct.unpack_from("<Q", data, len(PLAIN))
        if count > _MOST_ENTRIES:
            raise Damaged(f"an offload bundle claims {count} entries")
        ids, position, end = [], len(PLAIN) + 8, 0
        for _ in range(count):
            offset, size, length = struct.unpack_from("<QQQ", data, position)
            (entry_id,) = struct.unpack_from(f"{length}s", data, position + 24)
            ids.append(entry_id.decode(errors="replace"))
            position += 24 + length
            end = max(end, offset + size)
    except struct.error:
        raise Damaged("an offload bundle's table is cut short") from None
    return ids, max(end, position)


def _compressed(bundle: Span) -> tuple[list[str], int]:
    version, method = bundle.unpack("<4xHH", 0, "a compressed bundle")
    if version not in _COMPRESSED_HEADERS or method not in (_ZLIB, _ZSTD):
        raise Damaged(f"a compressed bundle has the unknown version {version} or method {method}")
    start = struct.calcsize(layout := _COMPRESSED_HEADERS[version])
    stated = bundle.unpack(layout, 0, "a compressed bundle")
    size = stated[0] if stated else _next_bundle(bundle)
    bundle.limit.spend(8)
    data = _inflate_start(bundle.part(start, size - start, "a compressed bundle"), method)
    if not data.startswith(PLAIN):
        raise Damaged("a compressed bundle holds no bundle")
    return _table(data)[0], size


def _next_bundle(bundle: Span) -> int:
    """The next bundle's offset. Magic bytes at an unaligned offset are only compressed data."""
    starts = range(_ALIGNMENT, bundle.size, _ALIGNMENT)
    return next(
        (at for at in starts if bundle.peek(len(PLAIN), at).startswith(MAGICS)), bundle.size
    )


def _inflate_start(packed: Span, method: int) -> bytes:
    data = packed.peek(4 * CHUNK)  # at least one whole zstd block
    try:
        if method == _ZLIB:
            return zlib.decompressobj().decompress(data, _MOST_TABLE_BYTES)
        # The window is reserved but, past the first block, never touched.
        decompressor = zstd.ZstdDecompressor(
            options={zstd.DecompressionParameter.window_log_max: 31}
        )
        return bytes(decompressor.decompress(data, _MOST_TABLE_BYTES))
    except (zlib.error, zstd.ZstdError) as error:
        raise Damaged(f"a compressed bundle cannot be unpacked ({error})") from None


def _package(package: Span) -> tuple[list[str], int]:
    """One image of clang's new offload driver, which describes it in pairs of strings."""
    version, size, entry = package.unpack("<4xIQQ8x", 0, "an offload package")
    if version != 1:
        raise Damaged(f"an offload package has the unknown version {version}")
    package = package.part(0, size, "an offload package")
    strings, count = package.unpack("<8xQQ16x", entry, "an offload package")
    if count > _MOST_ENTRIES:
        raise Damaged(f"an offload package claims {count} strings")
    package.limit.spend(count)
    pairs = (package.unpack("<QQ", strings + 16 * n, "an offload package") for n in range(count))
    fields = {package.text(key): package.text(value) for key, value in pairs}
    arch = fields.get("arch", "")
    apart = set(re.findall(r"([+-])(sramecc|xnack)", fields.get("feature", "")))
    arch += "".join(f":{name}{sign}" for sign, name in apart if name not in arch)
    return [f"{fields.get('triple')}--{arch}"], size
