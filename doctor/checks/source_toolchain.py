"""A source and tools of different ages."""

from doctor.checkout import Checkout, needs, required_checkout
from doctor.checkout.language.values import version
from doctor.checkout.tree import werror_sites
from doctor.cmake.small_projects import find_cmake
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip
from doctor.core.model import Fix, Severity
from doctor.fixes.advice import options
from doctor.toolchain import cxx_flags, required_toolchain, words

_POLICY_FLOOR = "CMAKE_POLICY_VERSION_MINIMUM"


def check_policies(context: Context) -> Outcome:
    tree, cmake = required_checkout(context), find_cmake(context)
    if cmake is None:
        raise Skip("no CMake")
    floor = tree.trace.values.get(_POLICY_FLOOR) or context.runner.environ.get(_POLICY_FLOOR, "")
    old = [m for m in tree.trace.minimums if m.site.certain and version(m.policies) < (3, 5)]
    if version(cmake.version) < (4,) or version(floor) >= (3, 5) or not old:
        return Outcome(f"CMake {cmake.version} takes this source")
    defines = {_POLICY_FLOOR: "3.5"}
    found = finding(
        "cmake.policy-minimum",
        f"CMake {cmake.version} refuses a project written for CMake {old[0].policies}.",
        evidence=[
            tree.evidence(f"cmake_minimum_required(VERSION {m.cmake})", m.site) for m in old[:3]
        ],
        fix=Fix(f"Configure with {options(defines)}.", defines=defines),
    )
    return Outcome(findings=[found])


def check_werror(context: Context) -> Outcome:
    tree = required_checkout(context)
    if not tree.werror:
        return Outcome("warnings are not errors")
    clang = required_toolchain(context).clang_major or 0
    own = words(cxx_flags(context))
    flags = {*own, *(flag for flag, _ in tree.trace.flags)}
    fatal = [
        f"-W{name}"
        for name, since in tree.facts.new_warnings.items()
        if since <= clang and flags.isdisjoint({"-w", f"-Wno-{name}", f"-Wno-error={name}"})
    ]
    if not fatal:
        return Outcome(f"-Werror is on, and no warning of clang {clang} is known to trip it")
    found = finding(
        "cxx.werror",
        f"This source makes warnings fatal, and is older than clang {clang}'s {', '.join(fatal)}.",
        severity="warning",
        subject=fatal[0],
        evidence=[tree.evidence("-Werror", werror_sites(tree.trace)[0])],
        fix=_without_werror(context, tree),
    )
    return Outcome(findings=[found])


def _without_werror(context: Context, tree: Checkout) -> Fix:
    if defines := needs.way_out(tree.rerun, tree.trace, werror_sites):
        return Fix(f"Configure with {options(defines)}.", defines=defines)
    # The tree's -Werror comes later on the command line, so -Wno-error would lose to it.
    defines = {"CMAKE_CXX_FLAGS": f"{cxx_flags(context)} -w".strip()}
    if "HIP" in tree.languages:
        given = context.runner.environ.get("HIPFLAGS", "")
        given = context.request.defines.get("CMAKE_HIP_FLAGS", given)
        defines["CMAKE_HIP_FLAGS"] = f"{given} -w".strip()
    text = f"Not even BUILD_DEV=OFF removes -Werror here. Configure with {options(defines)}."
    return Fix(text, defines=defines)


def check_age(context: Context) -> Outcome:
    tree = required_checkout(context)
    release = tree.rocm_release if tree.project != "cmake" else None
    hip = required_toolchain(context).hip_version
    if not release or not hip:
        raise Skip("the ROCm release of the source or of HIP is not known")
    wanted, present = ((*version(text), 0, 0)[:2] for text in (release, hip))
    if wanted <= present:
        return Outcome(f"written for ROCm {release}")
    # A development head is ahead of every release, and most often builds on the last few.
    severity: Severity = "warning" if (wanted[0] - 1, wanted[1]) >= present else "info"
    series = ".".join(map(str, present))
    found = finding(
        "rocm.too-old",
        f"This source is for ROCm {release}, and may not compile with HIP {series}.",
        severity=severity,
        subject=f"ROCm {series}",
        fix=Fix(f"Use ROCm {release} or newer, or check out the source's tag for ROCm {series}."),
    )
    return Outcome(findings=[found])


CHECKS = (
    Check("cmake.policies", check_policies, after=("cmake.version",)),
    Check("cxx.werror", check_werror, after=("cxx.compiler",)),
    Check("rocm.source-age", check_age, after=("cxx.compiler",)),
)
