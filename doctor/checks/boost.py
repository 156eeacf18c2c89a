"""Boost, looked up as MIOpen looks it up, then linked into a shared library as MIOpen is."""

import re
from dataclasses import dataclass, replace

from doctor.checkout import Checkout, checkout, projects
from doctor.checkout.syntax import is_on
from doctor.checks.unforeseen import explain_output
from doctor.cmake.small_projects import build_probe, lookup_probe, printed_value
from doctor.cmake.transcript import Lookup
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip, once
from doctor.core.model import Finding, Fix
from doctor.core.probe import error_line, probe, probe_source
from doctor.fixes.advice import configure_with, install
from doctor.toolchain import required_toolchain
from envs.support.versions import series_of, version_of

STATIC = "Boost_USE_STATIC_LIBS"
_SHARED = {STATIC: "OFF"}
_OWN_PREFIX = "If Boost has a prefix of its own, add that to CMAKE_PREFIX_PATH."
_PROJECT = """
set(CMAKE_CXX_STANDARD 17)
find_package(Boost {arguments})
# When it is not REQUIRED, Boost's own package claims success though a component is missing.
foreach(target {targets})
  if(NOT TARGET ${{target}})
    set(Boost_FOUND OFF)
  endif()
endforeach()
if(Boost_FOUND)
  message(STATUS "version=${{Boost_VERSION_MAJOR}}.${{Boost_VERSION_MINOR}}")
  message(STATUS "headers=${{Boost_INCLUDE_DIRS}}")
  add_library(probe SHARED "{source}")
  target_link_libraries(probe PRIVATE {targets})
endif()
"""


@dataclass(frozen=True)
class Query:
    components: tuple[str, ...] = ("filesystem",)
    config_only: bool = True
    static: bool = True
    version: str = ""


@dataclass(frozen=True)
class Found:
    name: str
    lookup: Query
    version: str
    headers: str


def _is_on(context: Context, option: str) -> bool:
    """For Boost_USE_STATIC_LIBS and BUILD_SHARED_LIBS, which MIOpen turns on by default."""
    return is_on(context.request.defines.get(option, "ON"))


def _wanted(context: Context) -> Query:
    if (tree := checkout(context)) is None:
        if "miopen" not in projects(context):
            raise Skip("only MIOpen needs Boost")
        return Query(static=_is_on(context, STATIC))
    for command in tree.stated("find_package", "Boost"):
        if "REQUIRED" in command.arguments and (
            tree.project == "miopen" or tree.is_reached(command)
        ):
            asked = Lookup(command.name, command.arguments, ())
            # MIOpen keeps its one component in a variable.
            named = tuple(name for name in asked.components if "$" not in name)
            components = named or (Query.components if tree.project == "miopen" else ())
            config_only = not {"CONFIG", "NO_MODULE"}.isdisjoint(command.arguments)
            return Query(components, config_only, _wants_static(tree), asked.version)
    raise Skip("the top level of this source asks for no Boost")


def _wants_static(tree: Checkout) -> bool:
    forced = [command.arguments for command in tree.stated("set", STATIC)]
    forced = [words for words in forced if words[1:] and "CACHE" not in words]
    return is_on(forced[-1][1] if forced else tree.option_value(STATIC))


def _find(context: Context, lookup: Query) -> Found | None:
    name = f"boost-{abs(hash(lookup)):x}"
    components = ["COMPONENTS", *lookup.components] if lookup.components else []
    mode = ["CONFIG"] if lookup.config_only else []
    body = _PROJECT.format(
        arguments=" ".join([lookup.version, "QUIET", *mode, *components]),
        source=probe_source(context, "boost.cpp", name),
        targets=" ".join(f"Boost::{part}" for part in ("boost", *lookup.components)),
    )
    done = lookup_probe(context, name, body, defines={STATIC: "ON" if lookup.static else "OFF"})
    version = printed_value(done.stdout, "version")
    return Found(name, lookup, version, printed_value(done.stdout, "headers")) if version else None


@once
def _nearest(context: Context) -> Found | None:
    """Try the tree's own lookup, and then less strict ones, to learn which requirement fails."""
    wanted = _wanted(context)
    any_version = replace(wanted, version="")
    any_mode = replace(any_version, config_only=False)
    attempts = (
        wanted,
        replace(wanted, static=not wanted.static),
        any_version,
        replace(any_version, static=not wanted.static),
        any_mode,
        replace(any_mode, static=not wanted.static),
        replace(any_mode, components=()),
    )
    return next(filter(None, (_find(context, lookup) for lookup in dict.fromkeys(attempts))), None)


def check_lookup(context: Context) -> Outcome | Finding:
    wanted, found = _wanted(context), _nearest(context)
    if found is None:
        fix = Fix(f"Install Boost with Boost.Filesystem. {_OWN_PREFIX}", install(context, "boost"))
        summary = "CMake finds no Boost."
        if checkout(context) is None:
            summary += " MIOpen needs it up to ROCm 7.12; pass --source if yours is newer."
        return finding("boost.missing", summary, subject="Boost", fix=fix)
    facts = {"boost": {"version": found.version, "headers": found.headers}}
    findings = _unmet_requirements(context, wanted, found)
    return Outcome.of(findings, f"Boost {found.version} in {found.headers}", **facts)


def _unmet_requirements(context: Context, wanted: Query, found: Found) -> list[Finding]:
    boost = f"Boost {found.version} in {found.headers}"
    libraries = " or ".join(f"boost_{name}" for name in wanted.components)
    subject = f"boost_{wanted.components[0]}" if wanted.components else "Boost"
    if found.lookup.components != wanted.components:
        summary = f"The headers of {boost} are there, but CMake finds no {libraries} library."
        fix = Fix(f"Install the development package of {libraries}.", install(context, "boost"))
        return [finding("boost.missing", summary, subject=subject, fix=fix)]
    findings = []
    if wanted.version and version_of(found.version) < series_of(wanted.version):
        summary = f"{boost} is older than the {wanted.version} that this source asks for."
        findings.append(_wrong_version(context, summary, f"Use Boost {wanted.version} or newer."))
    if found.lookup.config_only != wanted.config_only:
        summary = f"{boost} has no BoostConfig.cmake, and the lookup accepts nothing else."
        fix = Fix(
            f"Install a Boost with its CMake files, which came with 1.70. {_OWN_PREFIX}",
            install(context, "boost-compatible"),
        )
        findings.append(finding("boost.missing", summary, subject="BoostConfig.cmake", fix=fix))
    if wanted.static and not found.lookup.static:
        summary = (
            f"{boost} has only shared libraries, and static ones are asked for. "
            "CMake reports this as if Boost were missing."
        )
        fix = configure_with(_SHARED)
        findings.append(finding("boost.static-missing", summary, subject=subject, fix=fix))
    if found.lookup.static and not wanted.static:
        summary = f"{boost} has only static libraries, and {STATIC} is off."
        fix = configure_with({STATIC: "ON"})
        findings.append(finding("boost.missing", summary, subject=subject, fix=fix))
    return findings


def _wrong_version(context: Context, summary: str, advice: str, evidence: str = "") -> Finding:
    fix = Fix(f"{advice} {_OWN_PREFIX}", install(context, "boost-compatible"))
    return finding("boost.version", summary, subject="Boost", evidence=[evidence], fix=fix)


def _found_boost(context: Context) -> Found:
    if found := _nearest(context):
        return found
    raise Skip("needs Boost to be found")


def check_version(context: Context) -> Outcome | Finding:
    """MIOpen asks CMake for no version, so a wrong one shows only when a source is compiled."""
    found = _found_boost(context)
    if "miopen" not in projects(context):
        raise Skip("only MIOpen's limits are known")
    tools = required_toolchain(context)
    # Naming /usr/include again would move it ahead of the C++ library's own headers.
    includes = [f"-I{path}" for path in found.headers.split(";") if path != "/usr/include"]
    source = probe_source(context, "boost_optional.cpp")
    argv = [tools.cxx, *tools.flags, *includes, "-std=c++17", "-w", "-fsyntax-only", "-x", "c++"]
    done = probe(context, [*argv, source.name])
    if done.ok:
        return Outcome(f"Boost {found.version} has the boost::optional that MIOpen expects")
    if "has_value" in done.output:
        fault = "too old: MIOpen calls boost::optional::has_value"
    elif "explicit" in done.output:
        fault = "too new: its explicit boost::optional constructor breaks MIOpen's sqlite_db.hpp"
    else:
        fault = "not one that this compiler can compile"
    summary = f"Boost {found.version} is {fault}. Configure passes, and the build fails later."
    advice = "Use a Boost from 1.68 to 1.90."
    line = error_line(context, done.output)
    return _wrong_version(context, summary, advice, line)


def check_link(context: Context) -> Outcome | Finding:
    found = _found_boost(context)
    if "filesystem" not in found.lookup.components:
        raise Skip("no Boost.Filesystem to link")
    done = build_probe(context, found.name)
    if done.ok:
        kind = "static" if found.lookup.static else "shared"
        return Outcome(f"{kind} Boost.Filesystem links into a shared library")
    if re.search(r"-fPIC\b(?! -)", done.output) and "relocation" in done.output:
        if not _is_on(context, "BUILD_SHARED_LIBS"):
            return Outcome("static Boost is not position-independent, which a static build allows")
        return _not_pic(context, found, done.output)
    summary = f"CMake finds Boost {found.version}, but a program that uses it does not build."
    fix = Fix(f"Reinstall Boost. {_OWN_PREFIX}", install(context, "boost"))
    evidence = [error_line(context, done.output, r"error:|Error")]
    broken = finding("boost.missing", summary, subject="Boost", evidence=evidence, fix=fix)
    return explain_output(context, done.output) or broken


def _not_pic(context: Context, found: Found, output: str) -> Finding:
    if _find(context, replace(found.lookup, static=False)):
        fix = configure_with(_SHARED, "Use the shared Boost")
    else:
        text = f"Rebuild Boost with cxxflags=-fPIC, or install a shared one and set -D{STATIC}=OFF."
        fix = Fix(text, install(context, "boost"), defines=_SHARED)
    return finding(
        "link.no-pic",
        f"Static Boost {found.version} is not position-independent. Configure passes, "
        "and linking the shared library fails at the very end of the build.",
        subject="boost_filesystem",
        evidence=[error_line(context, output, "relocation")],
        fix=fix,
    )


CHECKS = (
    Check("boost.lookup", check_lookup, after=("cxx.compiler", "cmake.version")),
    Check("boost.version", check_version, after=("cxx.cmake",)),
    Check("boost.link", check_link, after=("cxx.cmake",)),
)
