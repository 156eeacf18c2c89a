"""What every isolated environment takes from the host, whichever engine runs it."""

import os
from collections.abc import Iterable
from pathlib import Path

from envs.catalog.profiles import Profile
from envs.runners.base import Mount, Variables
from envs.support.errors import UsageError
from envs.support.redaction import is_secret_name

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")
_GPU_DEVICES = ("/dev/kfd", "/dev/dri", "/dev/dxg")
_GPU_VARIABLES = ("HSA_", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_SYSTEM_FOLDERS = ("/", "/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr")


def arrange_mounts(mounts: Iterable[Mount]) -> list[Mount]:
    """Absolute paths, parents first, without repeats. Writable wins over read-only."""
    writable: dict[Path, bool] = {}
    for mount in mounts:
        path = Path(os.path.abspath(mount.path))
        if str(path) in _SYSTEM_FOLDERS:
            raise UsageError(f"{path} cannot be mounted: it would hide the environment's own")
        writable[path] = mount.writable or writable.get(path, False)
    return [Mount(path, writable[path]) for path in sorted(writable)]


def gpu_devices() -> list[str]:
    return [device for device in _GPU_DEVICES if os.path.exists(device)]


def host_proxies() -> dict[str, str]:
    found = {name: os.environ.get(name) or os.environ.get(name.upper()) for name in PROXY_VARIABLES}
    return _in_both_cases(found)


def configured_proxies(profile: Profile) -> dict[str, str]:
    proxy, direct = profile.get("proxy"), profile.get("no_proxy")
    return _in_both_cases({"http_proxy": proxy, "https_proxy": proxy, "no_proxy": direct})


def _in_both_cases(variables: Variables) -> dict[str, str]:
    """Programs disagree on which spelling to read."""
    given = {name: value for name, value in variables.items() if value}
    return given | {name.upper(): value for name, value in given.items()}


def clean_variables(home: Path, *, network: bool, gpu: bool) -> dict[str, str]:
    """The variables inside. Of the host's, only proxies and the choice of GPUs are passed on."""
    variables = {"HOME": str(home), "LANG": "C.UTF-8"}
    if network:
        variables |= host_proxies()
    if gpu:
        variables |= {k: v for k, v in os.environ.items() if k.startswith(_GPU_VARIABLES)}
    return variables


def is_private(variable: str) -> bool:
    """Whether its value must stay off command lines. A proxy's address may hold a password."""
    return is_secret_name(variable) or variable.lower() in PROXY_VARIABLES


def bind_option(mount: Mount) -> str:
    """The --mount flag of podman, Docker and Apptainer: in CSV, so any path can be quoted."""
    fields = ["type=bind", f"source={mount.path.resolve()}", f"destination={mount.path}"]
    fields += [] if mount.writable else ["ro=true"]
    quoted = ('"' + field.replace('"', '""') + '"' for field in fields)
    return f"--mount={','.join(quoted)}"
