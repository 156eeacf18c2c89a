"""Binaries built byte by byte, for formats and faults that no compiler at hand produces."""

import struct
import zlib

from envs.support.zstd import zstd


def bundle(*targets, code=b"code"):
    ids = [
        b"host-x86_64-unknown-linux-",
        *(f"hipv4-amdgcn-amd-amdhsa--{t}".encode() for t in targets),
    ]
    start = 32 + sum(24 + len(entry) for entry in ids)
    table = b"".join(struct.pack("<QQQ", start, len(code), len(entry)) + entry for entry in ids)
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids)) + table + code


def compressed(plain, version=2, method=1):
    packed = zstd.compress(plain) if method else zlib.compress(plain)
    sizes = {
        1: struct.pack("<I", len(plain)),
        2: struct.pack("<II", 24 + len(packed), len(plain)),
        3: struct.pack("<QQ", 32 + len(packed), len(plain)),
    }
    return b"CCOB" + struct.pack("<HH", version, method) + sizes[version] + bytes(8) + packed


def elf(content, name=b".hip_fatbin", kind=1, copies=1):
    """A 64-bit object whose only section of note holds `content`."""
    names = b"\0" + name + b"\0"
    sections = [(0, 0, 0, 0), (0, 3, 64, len(names))]
    sections += [(1, kind, 64 + len(names), len(content))] * copies
    table = b"".join(struct.pack("<II16xQQ24x", *section) for section in sections)
    header = struct.pack(
        "<4sBB12xH20xQ10xHHH", b"\x7fELF", 2, 1, 62, 64 + len(names + content), 64, len(sections), 1
    )
    return header + names + content + table


def archive(*members):
    headers = (f"{f'm{n}.o/':<48}{len(data):<10}`\n".encode() for n, data in enumerate(members))
    padded = (data + b"\n" * (len(data) % 2) for data in members)
    return b"!<arch>\n" + b"".join(h + data for h, data in zip(headers, padded, strict=True))
