"""Whether the build's compiler can compile HIP, and whether CMake accepts it."""

import posixpath
import re

from doctor.checkout import checkout, projects
from doctor.checks.tools import newer_cmake
from doctor.checks.unforeseen import explain_output
from doctor.cmake.small_projects import (
    cmake_error,
    configure_probe,
    empty_project,
    find_cmake,
    toolchain_defines,
)
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip
from doctor.core.model import Finding, Fix
from doctor.fixes.advice import configure_with, install, set_variables
from doctor.toolchain import Toolchain, required_toolchain, toolchain, with_flags
from doctor.toolchain.identity import ANY_TARGET, interrogate
from envs.support.versions import version_of

_MULTIARCH_AWARE_CMAKE = "3.28"


def check_compiler(context: Context) -> Outcome:
    tools = toolchain(context)
    if tools is None:
        raise Skip("no C++ compiler")
    compiler = tools.compiler
    described = {"path": compiler.path, "kind": compiler.kind, "version": compiler.version}
    facts = {"compiler": {**described, "gcc": compiler.selected_gcc}}
    found = _unfit(context, tools)
    return Outcome.of([found] if found else [], f"{compiler.kind} {compiler.version}", **facts)


def _unfit(context: Context, tools: Toolchain) -> Finding | None:
    compiler = tools.compiler
    if compiler.is_hipcc and _chooses_nvidia(context, tools):
        summary = f"{compiler.path} hands the build to NVIDIA's nvcc, which rejects AMD's flags."
        fix = set_variables("Tell HIP that the platform is AMD.", {"HIP_PLATFORM": "amd"})
        return finding("cxx.wrong-compiler", summary, subject="HIP_PLATFORM", fix=fix)
    if tools.origin is None or compiler.kind == "clang":
        return None
    named = f"{tools.origin} names {compiler.path}"
    fix = _use_hip_compiler(context, tools)
    if compiler.kind == "broken":
        summary, evidence = f"{named}, which does not run.", compiler.answer.strip()[:300]
        is_rocms = re.search("rocm|hipcc|amdclang", compiler.path)
        cause = "rocm.not-found" if is_rocms else "dependency.missing"
        return finding(cause, summary, subject=compiler.path, evidence=[evidence], fix=fix)
    if projects(context) == ("cmake",) and _enables_hip_language(context):
        return None  # the HIP language has a compiler of its own
    summary = (
        f"{named}, which cannot compile HIP. Configure may still pass, but "
        "the first compile fails on --offload-arch."
    )
    return finding(
        "cxx.wrong-compiler", summary, subject=posixpath.basename(compiler.path), fix=fix
    )


def _chooses_nvidia(context: Context, tools: Toolchain) -> bool:
    if tools.origin:
        return tools.compiler.kind == "nvcc"
    return interrogate(context, tools.cxx).kind == "nvcc"


def _use_hip_compiler(context: Context, tools: Toolchain) -> Fix:
    if tools.hip is None:
        text = "Install ROCm's compiler, and name its clang++ or hipcc in CXX."
        return Fix(text, install(context, "hip-compiler"))
    purpose = "Use ROCm's compiler, in an empty build directory"
    if tools.origin == "CXX":
        return set_variables(f"{purpose}.", {"CXX": tools.hip.path})
    return configure_with({"CMAKE_CXX_COMPILER": tools.hip.path}, purpose)


def check_cmake_accepts(context: Context) -> Outcome | Finding:
    done = empty_project(context)
    if done.ok:
        return Outcome("CMake's compiler test passes")
    summary = f"CMake's test of {required_toolchain(context).cxx} fails."
    unexplained = finding("unknown", summary, evidence=[cmake_error(done.output)])
    return explain_output(context, done.output) or unexplained


def _enables_hip_language(context: Context) -> bool:
    tree = checkout(context)
    return "HIP" in tree.languages if tree else context.request.project == "ck"


def check_hip_language(context: Context) -> Outcome | Finding:
    """CMake gives one message, about the HIP runtime package, for four unrelated faults."""
    if not _enables_hip_language(context):
        raise Skip("the project is not known to enable CMake's HIP language")
    tools = required_toolchain(context)
    if tools.hip_compiler is None:
        raise Skip("no HIP compiler")
    use_clang = configure_with({"CMAKE_HIP_COMPILER": tools.hip_compiler})
    environ, defines = context.runner.environ, context.request.defines
    named = defines.get("CMAKE_HIP_COMPILER") or environ.get("HIPCXX")
    if named and posixpath.basename(named).startswith("hipcc"):
        summary = "CMake refuses hipcc as the compiler of its HIP language. It wants clang itself."
        return finding("cxx.wrong-compiler", summary, subject="CMAKE_HIP_COMPILER", fix=use_clang)
    # The kernel check covers HIP's headers; without them this takes a tenth of the time.
    quick = {**with_flags(context, "-nogpuinc", "HIP"), "CMAKE_HIP_ARCHITECTURES": ANY_TARGET}
    body = "set(CMAKE_HIP_COMPILER_FORCED ON)\nenable_language(HIP)"
    advised = toolchain_defines(context, ["HIP"])
    done = configure_probe(context, "hip-language", body, defines={**advised, **quick})
    if not done.ok:
        return _hip_language_fault(context, done.output, use_clang, named)
    if named or not _is_hidden_from_cmake(context, tools):
        return Outcome("CMake enables its HIP language")
    summary = (
        "Only a versioned clang is installed. Unless it is named, CMake misses it and says that "
        "the ROCm root does not contain the HIP runtime CMake package."
    )
    return finding("rocm.not-found", summary, severity="info", fix=use_clang)


def _is_hidden_from_cmake(context: Context, tools: Toolchain) -> bool:
    return not (tools.install and tools.install.clang) and not context.runner.which("clang++")


def _hip_language_fault(
    context: Context, output: str, use_clang: Fix, named: str | None
) -> Finding:
    evidence = [cmake_error(output)]
    cmake = find_cmake(context)
    multiarch = context.runner.glob("/usr/lib*/*/cmake/hip-lang", "/usr/lib64/cmake/hip-lang")
    if cmake and multiarch and version_of(cmake.version) < version_of(_MULTIARCH_AWARE_CMAKE):
        summary = (
            f"CMake {cmake.version} cannot enable its HIP language here: "
            f"it does not look for HIP in {multiarch[0]}."
        )
        fix = newer_cmake(context, cmake, _MULTIARCH_AWARE_CMAKE)
        return finding("cmake.too-old", summary, subject="HIP language", evidence=evidence, fix=fix)
    reinstall = Fix("Install HIP's development packages.", install(context, "hip"))
    summary = f"CMake cannot enable its HIP language{f' with {named}' if named else ''}."
    fix = use_clang if named and named not in use_clang.defines.values() else reinstall
    return finding("rocm.not-found", summary, subject="hip-lang", evidence=evidence, fix=fix)


CHECKS = (
    Check("cxx.compiler", check_compiler),
    Check("cxx.cmake", check_cmake_accepts, after=("cmake.version", "cxx.headers")),
    Check("cmake.hip-language", check_hip_language, after=("rocm.device-libs", "rocm.package")),
)
