"""What the preprocessor's output tells about a translation unit."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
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
_READS_A_FILE = re.compile(rb"\.inc(?:bin|lude)[\s\\]")
_OPENMP_OFFLOAD = re.compile(rb"#pragma omp .*target")


class Preprocessed:
    """One side of a compile: the host's, or one target's.

    `folder` is the cell's own folder, whose name must not count. `project` holds the folders whose
    headers are never the platform's, whatever they are called.
    """

    def __init__(self, text: bytes, folder: Path, project: Sequence[Path]) -> None:
        own_folders = tuple(os.fsencode(f"{path}/") for path in project)
        own: list[bytes] = []
        platform: dict[bytes, list[bytes]] = {}
        sections: dict[bytes, list[bytes]] = {}
        whole, here = hashlib.sha256(), os.fsencode(folder)
        # A line marker, such as `# 12 "/usr/include/stdio.h" 3`, starts each run of a file's text.
        for part in (b"\n" + text).split(b"\n# "):
            marker, _, code = part.partition(b"\n")
            name = marker.partition(b'"')[2].rpartition(b'"')[0]
            if name not in sections:
                is_platform = _PLATFORM_HEADER.match(name) and not name.startswith(own_folders)
                sections[name] = platform.setdefault(name, []) if is_platform else own
            sections[name].append(code)
            whole.update(b"%s\n%s\n" % (marker.replace(here, b""), code))
        self._own = b"\n".join(own)
        self.has_kernel = _KERNEL in text
        self.digest = whole.hexdigest()
        self.own_digest = _digest(self._own)
        """Of all the code but the platform's headers."""
        self.platform_digests = {_digest(b"".join(parts)) for parts in platform.values()}

    def may_have_device_code(self) -> bool:
        return self.has_kernel or any(pattern.search(self._own) for pattern in _DEVICE_CODE)

    def hides_something(self) -> bool:
        """Inline assembly can take in a file, and OpenMP has device code of its own."""
        return any(pattern.search(self._own) for pattern in (_READS_A_FILE, _OPENMP_OFFLOAD))


def _digest(code: bytes) -> str:
    # Skipped #if branches leave empty lines, and their number means nothing.
    return hashlib.sha256(code.translate(None, b"\n")).hexdigest()
