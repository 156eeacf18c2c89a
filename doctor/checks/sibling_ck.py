"""Today's MIOpen is written against the Composable Kernel (CK) beside it in the monorepo.

Its lookup takes any installed CK, so a mismatch shows only when src/ck_impl is compiled.
"""

import glob
import hashlib
from pathlib import Path

from doctor.checkout import required_checkout
from doctor.checkout.files import without_comments
from doctor.checkout.syntax import is_on
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip
from doctor.core.model import Finding, Fix
from doctor.toolchain import required_toolchain
from doctor.toolchain.installs import prefix_of

_SIBLING = "../composablekernel"
# The headers through which MIOpen uses CK.
_HEADERS = ("ck/*.hpp", "ck/tensor_operation/gpu/device/**/*.hpp")


def check_sibling(context: Context) -> Outcome | Finding:
    tree = required_checkout(context)
    requirements = without_comments(tree.read("requirements.txt"))
    if _SIBLING not in requirements.split():
        raise Skip("the source does not ask for the CK beside it")
    is_used = is_on(tree.defines.get("MIOPEN_USE_COMPOSABLEKERNEL", "ON"))
    if not is_used or is_on(tree.defines.get("MIOPEN_BUILD_CK", "OFF")):
        raise Skip("these options use no installed CK")
    prefix = _installed_prefix(context, tree.defines.get("composable_kernel_DIR"))
    if _has_same_headers(context, prefix, (tree.root / _SIBLING).resolve()):
        return Outcome(f"the CK in {prefix} has the headers of {_SIBLING}")
    return finding(
        "dependency.version",
        f"This source is written against {_SIBLING}, and the build would use another CK, "
        f"from {prefix}. The code that uses CK may not compile.",
        severity="warning",
        subject="composable_kernel",
        fix=Fix(
            "Build the checkout's own CK too, which can take hours: configure with "
            "-DMIOPEN_BUILD_CK=ON, or use `rocm-ci run --variant chain`. "
            "Or build without CK: -DMIOPEN_USE_COMPOSABLEKERNEL=OFF."
        ),
    )


def _installed_prefix(context: Context, package_dir: str | None) -> str:
    """The first of the prefixes that CMake searches to have CK's package."""
    prefixes = (*required_toolchain(context).prefixes, "/usr/local", "/usr", "/opt/rocm")
    libs = ("lib*", "lib/*-linux-gnu")
    patterns = (f"{glob.escape(p)}/{d}/cmake/composable_kernel" for p in prefixes for d in libs)
    if not (found := package_dir or next(iter(context.runner.glob(*patterns)), None)):
        raise Skip("no CK is installed")
    return prefix_of(found)


def _has_same_headers(context: Context, prefix: str, sibling: Path) -> bool:
    """False also where a sparse checkout has no CK to compare with."""
    include = sibling / "include"
    own = [path for pattern in _HEADERS for path in include.glob(pattern)]
    expected = hashlib.sha256(b"".join(path.read_bytes() for path in own)).hexdigest()
    installed = (f"{prefix}/include/{path.relative_to(include)}" for path in own)
    return bool(own) and expected in context.runner.shell('cat "$@" | sha256sum', *installed).stdout


CHECKS = (Check("dependency.sibling-ck", check_sibling, after=("cxx.compiler",)),)
