"""Saved machines for `--sysroot`, laid out as the amdgpu driver lays out sysfs."""

import os
from pathlib import Path

from doctor.core.check import Request
from doctor.engine import diagnose
from doctor.targets.typed import read_targets
from envs.runners.sysroot import SysrootRunner

NODES = "sys/class/kfd/kfd/topology/nodes"
SRAMECC, SHARED_MEMORY, OTHER_CAPABILITIES = 0x04000000, 0x08000000, 0x2280
GPU_PREFIXES = ("HSA_", "HIP_", "ROCR_", "CUDA_", "MIOPEN_", "ROCP_", "SLURM_", "KUBERNETES_")


def clear_gpu_variables(monkeypatch):
    for name in os.environ:
        if name.startswith((*GPU_PREFIXES, "CXXFLAGS")):
            monkeypatch.delenv(name)


def serial(node):
    return 0xA1B2C3D400000000 + (node << 24)


class Machine:
    """One CPU node and a node for each target, with the device files that a healthy one has."""

    def __init__(self, folder, *targets, noretry=-1, **properties):
        self.root = Path(folder)
        self.nodes = 0
        self.write(f"{NODES}/0/properties", "cpu_cores_count 64\nsimd_count 0\nvendor_id 0")
        self.write("proc/sys/kernel/osrelease", "6.8.0-45-generic")
        self.write("dev/null")
        if targets:
            self.write("dev/kfd")
            self.write("sys/module/amdgpu/parameters/noretry", noretry)
        for target in targets:
            self.add_gpu(target, **properties)

    def add_gpu(self, target, heap_type=1, **changes):
        self.nodes += 1
        major, minor, step = int(target[3:-2]), int(target[-2]), int(target[-1], 16)
        properties = {
            "cpu_cores_count": 0,
            "simd_count": 416,
            **{f"other_property_{number}": number for number in range(30)},
            "gfx_target_version": major * 10000 + minor * 100 + step,
            "vendor_id": 4098,
            "drm_render_minor": 127 + self.nodes,
            "capability": SRAMECC | SHARED_MEMORY | OTHER_CAPABILITIES,
            "unique_id": serial(self.nodes),
            **changes,
        }
        lines = (f"{name} {value}" for name, value in properties.items() if value is not None)
        self.write(f"{NODES}/{self.nodes}/properties", "\n".join(lines))
        if heap_type is not None:
            self.write(f"{NODES}/{self.nodes}/mem_banks/0/properties", f"heap_type {heap_type}")
        return self.write(f"dev/dri/renderD{127 + self.nodes}")

    def add_card(self, driver=""):
        card = "sys/bus/pci/devices/0000:03:00.0"
        self.write(f"{card}/vendor", "0x1002").write(f"{card}/class", "0x038000")
        return self.write(f"{card}/uevent", f"DRIVER={driver}" if driver else "PCI_ID=1002:740F")

    def write(self, path, text=""):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(f"{text}\n")
        return self

    def remove(self, *paths):
        for path in paths:
            (self.root / path).unlink()
        return self

    def deny(self, *paths):
        for path in paths:
            (self.root / path).chmod(0)
        return self

    def report(self, **request):
        return report_on(self.root, **request)


def report_on(place, gpu_targets="", **request):
    with SysrootRunner(place) as runner:
        report = diagnose(runner, Request(gpu_targets=read_targets(gpu_targets), **request))
    assert not [check for check in report.checks if check.status == "crashed"], report.checks
    return report


def faults(report, *severities):
    """Each finding as (id, subject). By default, errors and warnings only."""
    wanted = severities or ("error", "warning")
    return [(found.id, found.subject) for found in report.findings if found.severity in wanted]


def only(report, cause_id):
    (found,) = (found for found in report.findings if found.id == cause_id)
    return found


def apply_variables(monkeypatch, fix):
    assert fix.variables
    for name, value in fix.variables.items():
        monkeypatch.delenv(name) if value is None else monkeypatch.setenv(name, value)


def rocminfo_text(*isas, preamble="ROCk module is loaded"):
    """What rocminfo prints for one CPU and a GPU for each target id, less the fields not read."""
    lines = [preamble, "=" * 21, "HSA System Attributes", "=" * 21, "HSA Agents"]
    for node, isa in enumerate([None, *isas]):
        fields = {
            "Name": isa.partition(":")[0] if isa else "Some 64-Core Processor",
            "Uuid": f"GPU-{serial(node):016x}" if isa else "CPU-XX",
            "Marketing Name": "AMD Instinct" if isa else "",
            "Node": node,
            "Device Type": "GPU" if isa else "CPU",
        }
        lines += ["*******", f"Agent {node + 1}      ", "*******"]
        lines += [f"  {name + ':':<25}{value}   " for name, value in fields.items()]
        lines += ["  ISA Info:", *([f"      Name:    amdgcn-amd-amdhsa--{isa}"] if isa else [])]
    return "\n".join([*lines, "*** Done ***"])
