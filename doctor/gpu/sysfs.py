"""The files in /sys, /proc and /dev that describe a machine's GPUs. `capture` saves them."""

from envs.runners.base import Runner

NODES = "/sys/class/kfd/kfd/topology/nodes"
NODE_PROPERTIES = f"{NODES}/*/properties"
NODE_MEMORY = f"{NODES}/*/mem_banks/0/properties"
VRAM = (
    "/sys/class/drm/*/device/mem_info_vram_total",
    "/sys/class/drm/*/device/mem_info_vis_vram_total",
)
PCI_VENDORS = "/sys/bus/pci/devices/*/vendor"
DRIVER = "/sys/module/amdgpu"
DRIVER_SETTINGS = (
    f"{DRIVER}/version",
    f"{DRIVER}/initstate",
    *(f"{DRIVER}/parameters/{name}" for name in ("noretry", "ppfeaturemask", "runpm")),
)
KERNEL_RELEASE = "/proc/sys/kernel/osrelease"
KERNEL_ARGUMENTS = "/proc/cmdline"
MODPROBE = "/etc/modprobe.d/*.conf"
MOUNTS = "/proc/mounts"
KFD, DXG, RENDER_NODES = "/dev/kfd", "/dev/dxg", "/dev/dri/renderD*"
CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv", "/.singularity.d")

_LIMIT = 1 << 16


def read_files(runner: Runner, *patterns: str) -> dict[str, str | None]:
    """The text of each small file that matches, or None where reading it is denied."""
    texts: dict[str, str | None] = {}
    for path in runner.glob(*patterns):
        try:
            texts[path] = runner.read_bytes(path, _LIMIT).decode(errors="replace").strip()
        except PermissionError:
            texts[path] = None
        except OSError:
            continue
    return texts


def closed_files(runner: Runner, paths: list[str]) -> list[str]:
    """The paths that the user may not both read and write."""
    if runner.is_host or not runner.runs_programs or not paths:
        return [path for path in paths if not runner.can_read_and_write(path)]
    script = 'for file do [ -r "$file" ] && [ -w "$file" ] || printf "%s\\0" "$file"; done'
    return runner.shell(script, *paths).stdout.split("\0")[:-1]


def number(text: str | None) -> int | None:
    """A decimal or 0x number as the kernel prints it."""
    try:
        return int(text, 0) if text and len(text) <= 24 else None
    except ValueError:
        return None
