"""What the preprocessor's output tells about a translation unit."""

from __future__ import annotations

import codecs
import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# The installed headers of HIP, clang, the C++ library and the BLAS libraries. They are full of
# inline device functions, which differ between targets but make no code unless device code calls
# them. Device code or a difference in any other header has the device side compiled.
_PLATFORM_HEADER = re.compile(
    rb"/.*/(?:include/(?:hip|rocblas|hipblas|hipblaslt|(?:[\w-]+/)?c\+\+)|clang/[\d.]+/include)/"
)
_KERNEL = b"__attribute__((global))"
# Each starts with plain text, which makes the search many times faster than one alternation.
_DEVICE_CODE = [
    re.compile(pattern)
    for pattern in (
        rb"__attribute(?:__)?\s*\(\s*\((?:[^()]|\([^()]*\))*?"
        rb"\b_*(?:device|global|constant|shared|managed)_*\b",
        rb"__declspec\s*\(",
        rb"#pragma clang force_cuda",
        # What the platform headers, or the compiler, define differently for each target.
        rb"warpSize(?<![\w.>]warpSize)\b",
        rb"__(?:builtin_amdgcn_|hip_fp[468]|float128(?! _Float128))",
    )
]
_HIDDEN_INPUT = [re.compile(rb"\.inc(?:bin|lude)[\s\\]"), re.compile(rb"#pragma omp .*target")]


@dataclass(frozen=True)
class Preprocessed:
    """One side of a compile: the host's, or one target's."""

    digest: str
    own_digest: str
    """Of all the code but the platform's headers."""
    platform_digests: list[str]
    """One for each of the platform's headers."""
    has_kernel: bool
    may_have_device_code: bool
    hides_something: bool
    """Inline assembly can take in a file, and OpenMP has device code of its own."""
    names_its_folder: bool
    files: list[str]

    @classmethod
    def read(
        cls, text: bytes, folder: Path, project: Sequence[Path], host: Preprocessed | None = None
    ) -> Preprocessed:
        """`folder` is the cell's own, whose name must not count. `project` holds the folders whose
        headers are never the platform's. With `host`, the same code is not searched again.
        """
        own_folders = tuple(os.fsencode(f"{path}/") for path in project)
        own: list[bytes] = []
        files: list[bytes] = []
        platform: dict[bytes, list[bytes]] = {}
        sections: dict[bytes, list[bytes]] = {}
        whole, here = hashlib.sha256(), os.fsencode(folder)
        # A line marker, such as `# 12 "/usr/include/stdio.h" 3`, starts each run of a file's text.
        for part in (b"\n" + text).split(b"\n# "):
            marker, _, code = part.partition(b"\n")
            name = marker.partition(b'"')[2].rpartition(b'"')[0]
            if name not in sections:
                files.append(path := codecs.escape_decode(name)[0])
                is_platform = _PLATFORM_HEADER.match(path) and not path.startswith(own_folders)
                sections[name] = platform.setdefault(name, []) if is_platform else own
            sections[name].append(code)
            whole.update(b"%s\n%s\n" % (marker.replace(here, b""), code))
        code = b"\n".join(own)
        own_digest, headers = _digest(code), [b"".join(parts) for parts in platform.values()]
        same = host if host and host.own_digest == own_digest else None
        return cls(
            whole.hexdigest(),
            own_digest,
            [_digest(header) for header in headers],
            _KERNEL in text,
            same.may_have_device_code if same else any(p.search(code) for p in _DEVICE_CODE),
            same.hides_something if same else any(p.search(code) for p in _HIDDEN_INPUT),
            any(here in piece for piece in (code, *headers)),
            [os.fsdecode(path) for path in files if path and not path.startswith(b"<")],
        )


def _digest(code: bytes) -> str:
    # Skipped #if branches leave empty lines, and their number means nothing.
    return hashlib.sha256(code.translate(None, b"\n")).hexdigest()[:24]
