"""ROCm itself: a HIP compiler, HIP's files, the device libraries, and all from one release."""

import glob
import posixpath
from dataclasses import replace

from doctor.checks.mixed_releases import mixed_releases
from doctor.checks.release_advice import instead_of_the_distros_rocm
from doctor.checks.unforeseen import explain_output
from doctor.cmake.small_projects import build_probe, cmake_error, configure_probe, printed_value
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip, once
from doctor.core.model import Finding, Fix
from doctor.core.probe import error_line
from doctor.fixes.advice import configure_with, install, set_variables
from doctor.toolchain import Toolchain, hip_toolchain, toolchain
from doctor.toolchain.identity import Compiler, interrogate
from doctor.toolchain.installs import Install, install_in, installs, prefix_of
from envs.support.process import Completed
from envs.support.versions import version_of

_DEVELOPMENT_FILES = ("hip", "hip-compiler", "device-libs", "rocm-cmake")
_CLANG_READS = ("ROCM_PATH", "HIP_PATH", "HIP_DEVICE_LIB_PATH")
_BITCODE = ("amdgcn", "lib*/llvm/amdgcn", "lib*/llvm*/lib/clang/*/amdgcn", "lib*/clang/*/amdgcn")
_FIND_HIP = """
find_package(hip CONFIG REQUIRED PATHS /opt/rocm)
message(STATUS "hip_dir=${hip_DIR}")
message(STATUS "hip_version=${hip_VERSION}")
message(STATUS "hip_platform=${HIP_PLATFORM}")
file(WRITE "${CMAKE_BINARY_DIR}/main.cpp" "int main() {}")
add_executable(probe "${CMAKE_BINARY_DIR}/main.cpp")
target_link_libraries(probe PRIVATE hip::host)
"""


def check_compiler(context: Context) -> Outcome | Finding:
    tools = toolchain(context)
    if tools and tools.hip:
        facts = {"rocm": {"root": tools.rocm_root, "hip_version": tools.hip_version}}
        return Outcome(tools.hip.path, facts=facts if tools.install else {})
    return _not_installed(context, "no HIP compiler")


def _not_installed(context: Context, lack: str) -> Finding:
    fix = Fix(
        "Install ROCm's development packages. If ROCm is somewhere unusual, set ROCM_PATH to it.",
        install(context, *_DEVELOPMENT_FILES),
    )
    present = installs(context)
    if not present:
        summary = "ROCm is not in ROCM_PATH, on PATH, under /opt or among the distro's packages."
        fix = instead_of_the_distros_rocm(context) or fix
    elif present[0].root.endswith("_rocm_sdk_core"):
        summary = f"AMD's ROCm wheels are installed, but the development wheel is not: {lack}."
        commands = ("rocm-sdk init", 'export ROCM_PATH="$(rocm-sdk path --root)"')
        text = "Install the wheel rocm[libraries,devel] from AMD's index, and unpack it."
        fix = Fix(text, commands, manual=True)
    elif present[0].runtime and not present[0].has_headers:
        summary = (
            f"{present[0].root} holds only the HIP runtime, as a runtime image does: {lack}. "
            "It can run ROCm programs but cannot build them."
        )
    else:
        summary = f"ROCm in {present[0].root} is incomplete: {lack}."
    return finding("rocm.not-found", summary, subject="hip", fix=fix)


def check_variables(context: Context) -> Outcome:
    """clang trusts these variables, and looks nowhere else if one names a wrong directory."""
    tools, hip = hip_toolchain(context)
    environ = context.runner.environ
    named = [name for name in _CLANG_READS if environ.get(name)]
    findings = []
    harmful = (
        named
        and not hip.is_complete
        and interrogate(context, hip.path, tools.flags, dict.fromkeys(named)).is_complete
    )
    for name in named:
        others = dict.fromkeys(other for other in named if other != name)
        if harmful and not interrogate(context, hip.path, tools.flags, others).is_complete:
            findings.append(_misleading_variable(name, environ[name], hip))
        elif not context.runner.is_dir(environ[name]):
            summary = f"{name}={environ[name]} is not a directory, and build scripts may trust it."
            fix = set_variables(f"Unset {name}.", {name: None})
            findings.append(
                finding("rocm.not-found", summary, severity="warning", subject=name, fix=fix)
            )
    return Outcome.of(findings, "no variable misleads the compiler")


def _misleading_variable(name: str, value: str, hip: Compiler) -> Finding:
    lost_hip = hip.hip_complaint is not None and name != "HIP_DEVICE_LIB_PATH"
    return finding(
        "rocm.not-found" if lost_hip else "rocm.device-libs",
        f"{name}={value} sends clang to a directory without "
        f"{'HIP' if lost_hip else 'the device libraries'}. Without the variable, clang finds them.",
        subject=name,
        evidence=[hip.hip_complaint or hip.device_libs_complaint or ""],
        fix=set_variables(f"Unset {name}.", {name: None}),
    )


def check_headers(context: Context) -> Outcome | Finding:
    tools, hip = hip_toolchain(context)
    if tools.install is None or not tools.install.has_headers:
        return _not_installed(context, "no HIP headers")
    if hip.hip_complaint is None:
        return Outcome(f"HIP {tools.hip_version}")
    summary = f"{hip.path} does not find the HIP that is in {tools.install.root}."
    fix = _own_compiler(context, tools.install, hip) or set_variables(
        "Tell clang where ROCm is.", {"ROCM_PATH": tools.install.root}
    )
    # A clang that misses both complains of the device libraries first, and so does its log.
    cause = "rocm.device-libs" if hip.device_libs_complaint else "rocm.not-found"
    evidence = [hip.device_libs_complaint or "", hip.hip_complaint]
    return finding(cause, summary, subject="hip", evidence=evidence, fix=fix)


def _own_compiler(context: Context, rocm: Install, current: Compiler) -> Fix | None:
    for path in filter(None, (rocm.clang, rocm.hipcc)):
        if path != current.path and interrogate(context, path).is_complete:
            return configure_with({"CMAKE_CXX_COMPILER": path}, "Use this ROCm's own compiler")
    return None


def check_device_libs(context: Context) -> Outcome | Finding:
    tools, hip = hip_toolchain(context)
    if hip.device_libs_complaint is None:
        return Outcome("clang finds the device libraries")
    own = tools.install and _own_compiler(context, tools.install, hip)
    if not (fix := own or _point_at_bitcode(context, tools)):
        commands = install(context, "device-libs", llvm=str(hip.major))
        fix = Fix("Install the ROCm device libraries that match this clang.", commands)
    summary = (
        f"{hip.path} finds no device libraries. MIOpen configures and then fails to compile; "
        "CMake's HIP language blames the HIP runtime package instead."
    )
    return finding("rocm.device-libs", summary, evidence=[hip.device_libs_complaint], fix=fix)


def _point_at_bitcode(context: Context, tools: Toolchain) -> Fix | None:
    root = glob.escape(tools.rocm_root or "/usr")
    for path in context.runner.glob(*(f"{root}/{folder}/bitcode/ockl.bc" for folder in _BITCODE)):
        # Bitcode in another clang's resource directory may be too new for this one to read.
        version = version_of(path.partition("/clang/")[2]).major
        if version in (0, tools.clang_major):
            variables = {"HIP_DEVICE_LIB_PATH": posixpath.dirname(path)}
            return set_variables("Tell clang where they are.", variables)
    return None


@once
def _hip_package(context: Context) -> Completed:
    return configure_probe(context, "hip", _FIND_HIP)


def check_package(context: Context) -> Outcome | Finding:
    done = _hip_package(context)
    if printed_value(done.stdout, "hip_platform") in ("nvidia", "nvcc"):
        summary = "HIP's CMake package chose NVIDIA, so no code would be built for AMD GPUs."
        fix = set_variables("Tell HIP that the platform is AMD.", {"HIP_PLATFORM": "amd"})
        return finding("cxx.wrong-compiler", summary, subject="HIP_PLATFORM", fix=fix)
    if not done.ok:
        return _does_not_load(context, done.output)
    if not (linked := build_probe(context, "hip")).ok:
        return _does_not_link(context, linked.output)
    version, directory = (printed_value(done.stdout, name) for name in ("hip_version", "hip_dir"))
    return Outcome(f"hip {version} in {directory}")


def _does_not_load(context: Context, output: str) -> Finding:
    complaint = cmake_error(output)
    needs = ("hip", "comgr") if "comgr" in complaint else ("hip",)
    fix = Fix(
        "Install HIP's development packages, or add ROCm's root to CMAKE_PREFIX_PATH.",
        install(context, *needs),
    )
    summary = "CMake cannot load the package hip, or one that it depends on."
    general = finding("rocm.not-found", summary, subject="hip", evidence=[complaint])
    return replace(explain_output(context, output) or general, fix=fix)


def _does_not_link(context: Context, output: str) -> Finding:
    fix = Fix("Reinstall HIP and its compiler.", install(context, "hip", "hip-compiler"))
    summary = "CMake finds HIP, but an empty program does not link against it."
    evidence = [error_line(context, output)]
    broken = finding("rocm.not-found", summary, subject="hip", evidence=evidence, fix=fix)
    return explain_output(context, output) or broken


def check_one_release(context: Context) -> Outcome | Finding:
    tools, _ = hip_toolchain(context)
    if tools.install is None or tools.install.version is None:
        raise Skip("ROCm's version is unknown")
    try:
        package_dir = printed_value(_hip_package(context).stdout, "hip_dir")
    except Skip:
        package_dir = ""
    mixed = mixed_releases(context, tools.install, install_in(context, prefix_of(package_dir)))
    return mixed or Outcome(f"all from HIP {tools.install.version}")


CHECKS = (
    Check("rocm.compiler", check_compiler),
    Check("rocm.variables", check_variables, after=("rocm.compiler",)),
    Check("rocm.headers", check_headers, after=("rocm.variables",)),
    Check("rocm.device-libs", check_device_libs, after=("rocm.headers",)),
    Check("rocm.package", check_package, after=("rocm.headers", "cmake.version", "cxx.cmake")),
    Check("rocm.one-release", check_one_release, after=("rocm.compiler",)),
)
