"""The targets that a build asks for, from whichever option the tree reads."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from doctor.core.check import Context, once
from doctor.gpu.survey import usable_gpus
from doctor.targets.ck_limits import needs_gpu_archs
from doctor.targets.typed import CMAKE_OPTIONS, Reading, read_targets
from doctor.toolchain import given_flags
from doctor.toolchain.compiler_driver import overruled_by_compiler

if TYPE_CHECKING:
    from doctor.checkout import Checkout

FLAG = "--gpu-targets"
_OWN_LISTS = ("all", "default")


class Asked(NamedTuple):
    origin: str
    """`--gpu-targets`, a CMake option or a variable. Empty if nothing names a target."""
    text: str
    reading: Reading


def source_tree(context: Context) -> Checkout | None:
    if not context.request.source:
        return None
    from doctor.checkout import checkout

    return checkout(context)


def named_project(context: Context) -> str | None:
    tree = source_tree(context)
    return tree.project if tree else context.request.project


def has_gpu_archs(context: Context) -> bool:
    """Without --source, assume a current Composable Kernel, which has that option."""
    tree = source_tree(context)
    return tree.has("GPU_ARCHS") if tree else context.request.project in ("ck", None)


def _is_read(context: Context, option: str) -> bool:
    project = named_project(context)
    if option == "GPU_ARCHS":
        return project == "cmake" or has_gpu_archs(context)
    if option == "AMDGPU_TARGETS":
        return project != "ck" or not (has_gpu_archs(context) or _overwrites(context, option))
    return option == "GPU_TARGETS" or project in ("cmake", None)


def _overwrites(context: Context, option: str) -> bool:
    scripts = tree.files.scripts.values() if (tree := source_tree(context)) else ()
    return any(re.search(rf"set\({option}\s[^)]*FORCE", text) for text in scripts)


def given_options(context: Context) -> dict[str, str]:
    """The target options among the -D, with their values as CMake stores them."""
    values = {name: context.request.defines.get(name, "").rstrip() for name in CMAKE_OPTIONS}
    return {
        name: re.sub(r"^'(.*)'$", r"\1", value)
        for name, value in values.items()
        if value.upper() not in ("", "OFF")
    }


def ignored_options(context: Context) -> list[str]:
    return [name for name in given_options(context) if not _is_read(context, name)]


@once
def asked(context: Context) -> Asked:
    read = {
        name: value for name, value in given_options(context).items() if _is_read(context, name)
    }
    sources = {
        **{name: read.pop(name, "") for name in CMAKE_OPTIONS[:2]},
        FLAG: "",
        **read,
        "CXXFLAGS": ",".join(re.findall(r"--offload-arch=(\S+)", given_flags(context, "CXX"))),
    }
    for origin, text in sources.items():
        if text in _OWN_LISTS and named_project(context) == "cmake":
            return Asked(origin, "", Reading())  # other ROCm libraries expand these words
        reading = context.request.gpu_targets if origin == FLAG else read_targets(text)
        if reading != Reading():
            return Asked(origin, text, overruled_by_compiler(context, reading))
    return Asked("", "", Reading())


@once
def requested_targets(context: Context) -> tuple[str, ...]:
    """Canonical ids of what the user names or, failing that, of the GPUs that a build detects."""
    request = asked(context)
    targets = [str(target) for target in request.reading.targets]
    if request.reading.native or not request.origin:
        targets += [gpu.target for gpu in usable_gpus(context)]
    return tuple(dict.fromkeys(targets))


def target_option(context: Context) -> str:
    """The option that carries the targets to CMake: the user's own, or the one that suits them.

    With GPU_ARCHS, Composable Kernel picks the targets for each source, which is the only way to
    build for GPUs of different families at once.
    """
    if (origin := asked(context).origin) in ("GPU_TARGETS", "GPU_ARCHS", "AMDGPU_TARGETS"):
        return origin
    tree = source_tree(context)
    is_mixed = tree and tree.has("GPU_ARCHS") and needs_gpu_archs(requested_targets(context))
    return "GPU_ARCHS" if is_mixed else "GPU_TARGETS"
