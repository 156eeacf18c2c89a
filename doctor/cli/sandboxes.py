"""Opening `--env`, `--image` and `--rootfs`, with the directories and variables that they need."""

import argparse
import os
from pathlib import Path

from doctor.checkout import locate
from doctor.checkout.default_rocm import default_rocm
from envs.build.opening import open_environment
from envs.catalog.definition import Environment, environments, project_extras
from envs.catalog.user_environments import image_reference
from envs.runners.base import Mount, Runner, Variables
from envs.runners.bubblewrap import RootfsRunner
from envs.support.configfile import find_config, open_config
from envs.support.errors import UsageError, unknown

_BUILD_VARIABLES = (
    *("CC", "CXX", "CXXFLAGS", "LDFLAGS", "CMAKE_PREFIX_PATH", "CMAKE_BUILD_PARALLEL_LEVEL"),
    *("ROCM_PATH", "TMPDIR", "TMP", "TEMP", "TEMPDIR", "CUDA_VISIBLE_DEVICES"),
)
_RUNTIME_PREFIXES = ("HSA_", "HIP_", "ROCR_", "MIOPEN_")


def named_environment(args: argparse.Namespace) -> Environment:
    path = find_config(args.config, getattr(args, "source", None))
    known = environments(open_config(path).table("env"), path.parent) if path else environments()
    if (folded := args.env.strip().lower()) not in known:
        raise unknown("environment", args.env, known)
    return known[folded]


def open_isolated(args: argparse.Namespace, changes: Variables, *, writable: bool) -> Runner:
    source, build_dir = getattr(args, "source", None), getattr(args, "build_dir", None)
    project = getattr(args, "project", None)
    for folder in (*args.mount, *filter(None, [args.rootfs])):
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a directory")
    folders = [build_dir] if build_dir and build_dir.is_dir() else []
    if source:
        location = locate(source.resolve(), project)
        folders.append(location.top)
        project = location.project
    mounts = [Mount(folder.resolve(), writable) for folder in folders]
    mounts += [*(Mount(folder.resolve()) for folder in args.mount), *_temp_folder(changes)]
    variables = {**_inherited(args.rootfs, mounts), **changes}
    gpu = os.path.exists("/dev/kfd")
    if args.rootfs:
        root = args.rootfs.resolve()
        return RootfsRunner(
            root, mounts=mounts, variables=variables, gpu=gpu, writable=writable, network=writable
        )
    if args.image:
        environment = Environment(args.image, {"image": image_reference(args.image, Path.cwd())})
        rocm_version = None
    else:
        environment = named_environment(args)
        rocm_version = args.rocm_version or default_rocm(environment, source, project)
    return open_environment(
        environment,
        mounts=mounts,
        variables=changes if environment.is_host else variables,
        engine=args.engine,
        rocm_version=rocm_version,
        extras=project_extras(environment, project) if source and project else (),
        gpu=gpu,
    )


def _temp_folder(changes: Variables) -> list[Mount]:
    """Mount the host's TMPDIR, which is often a batch job's scratch space."""
    folder = Path(changes.get("TMPDIR", os.environ.get("TMPDIR")) or "")
    own = folder.is_absolute() and len(folder.parts) > 2 and not folder.is_relative_to("/usr")
    return [Mount(folder, writable=True)] if own and folder.is_dir() else []


def _inherited(rootfs: Path | None, mounts: list[Mount]) -> dict[str, str]:
    """The caller's build variables, except those with a path that only the host has."""

    def is_host_only(path: str) -> bool:
        if not os.path.isabs(path) or not os.path.exists(path):
            return False
        mounted = any(Path(path).is_relative_to(mount.path) for mount in mounts)
        return not mounted and not (rootfs and os.path.lexists(f"{rootfs}{path}"))

    return {
        name: value
        for name, value in os.environ.items()
        if name in _BUILD_VARIABLES or name.startswith(_RUNTIME_PREFIXES)
        if not any(map(is_host_only, value.split(":")))
    }
