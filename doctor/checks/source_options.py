"""-D options that the tree lacks, misreads or refuses."""

import difflib
import re
from collections.abc import Iterator, Mapping

from doctor.checkout import Checkout, cpp_search, needs, required_checkout
from doctor.checkout.language import values
from doctor.checkout.language.trace import Site, Trace
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome
from doctor.core.model import Finding, Fix
from doctor.fixes.advice import options
from envs.support.errors import nearest

_OFFLINE_PATHS = "MIOPEN_OFFLINE_COMPILER_PATHS_V2"
# With that option the macro is a call, and a call cannot be joined to a string literal.
_JOINED_TO_TEXT = re.compile(
    r'""[ \t]*MIOPEN_HIP_COMPILER\b|(?<!define )MIOPEN_HIP_COMPILER[ \t]*""'
)


def _given(context: Context) -> dict[str, str]:
    return {name.partition(":")[0]: value for name, value in context.request.defines.items()}


def check_names(context: Context) -> Outcome:
    tree = required_checkout(context)
    unread = (name for name in _given(context) if not tree.has(name))
    findings = [found for name in unread if (found := _unknown(tree, name))]
    return Outcome("" if findings else "no option is foreign to this source", findings)


def _unknown(tree: Checkout, name: str) -> Finding | None:
    """CMake and the packages read options too, so only those that look like the tree's count."""
    by_folded = {option.upper(): option for option in tree.options}
    close = difflib.get_close_matches(name.upper(), by_folded, n=1, cutoff=0.88)
    prefix = tree.facts.option_prefix
    if advice := tree.facts.passing_options.get(name):
        fix = Fix(advice)
    elif name.startswith("CMAKE_") or name.endswith(("_DIR", "_ROOT")):
        return None
    elif close:
        fix = Fix(f"Did you mean {by_folded[close[0]]}?")
    elif prefix and name.startswith(prefix):
        fix = Fix("Leave it out, or check out the release that it belongs to.")
    else:
        return None
    summary = f"This source has no option {name}, so it changes nothing."
    return finding("option.unknown", summary, severity="warning", subject=name, fix=fix)


def check_values(context: Context) -> Outcome:
    tree, given = required_checkout(context), _given(context)
    misread = [
        *_outside_choices(tree, given),
        *_on_although_off(tree, given),
        *_overruled(tree, given),
        *_data_types(tree, given),
    ]
    findings = [*misread, *_objections(tree, given), *_offline_paths(tree)]
    return Outcome("" if findings else "the source takes these options", findings)


def _objections(tree: Checkout, given: Mapping[str, str]) -> Iterator[Finding]:
    """What the tree says against the options. What it says without them hangs on the unseen."""
    trace = tree.trace
    if not given or not any(site.certain for _, site in trace.errors + trace.warnings):
        return
    plain = tree.rerun(dict.fromkeys(given))
    anyway = {(site.file, site.line) for _, site in plain.errors + plain.warnings}
    for message in dict.fromkeys(trace.errors + trace.warnings):
        text, site = message
        blamed = {name: given[name] for name in trace.deciders(site) if name in given}
        if not (blamed and site.certain) or (site.file, site.line) in anyway:
            continue
        subject, evidence = next(iter(blamed)), [tree.evidence(text, site)]
        if message in trace.errors:
            fix = _reconcile(tree, site, given)
            summary = f"Configure stops with {options(blamed)}."
            yield finding("option.conflict", summary, subject=subject, evidence=evidence, fix=fix)
        else:
            summary = f"The source warns about {options(blamed)}."
            yield finding(
                "option.misread", summary, severity="info", subject=subject, evidence=evidence
            )


def _reconcile(tree: Checkout, error: Site, given: Mapping[str, str]) -> Fix:
    def reached(trace: Trace) -> list[Site]:
        return [
            site for _, site in trace.errors if (site.file, site.line) == (error.file, error.line)
        ]

    if any(name in _off_list(tree, given) for name in tree.trace.deciders(error)):
        return Fix("Correct the option's value.")
    if changes := needs.way_out(tree.rerun, tree.trace, reached, keep=given):
        return Fix(f"Also configure with {options(changes)}.", defines=changes)
    return Fix("Change the options as the message says.")


def _off_list(tree: Checkout, given: Mapping[str, str]) -> dict[str, list[str]]:
    return {
        name: choices
        for name, choices in tree.trace.choices.items()
        if given.get(name) and given[name] not in choices and values.known("".join(choices))
        if not name.startswith("CMAKE_")
    }


def _outside_choices(tree: Checkout, given: Mapping[str, str]) -> Iterator[Finding]:
    for name, choices in _off_list(tree, given).items():
        guess = nearest(given[name], choices)
        fix = Fix(f"Did you mean {guess}?" if guess else f"Choose from {', '.join(choices)}.")
        yield _misread(name, f"This source does not know {name}={given[name]}.", fix)


def _overruled(tree: Checkout, given: Mapping[str, str]) -> Iterator[Finding]:
    for name, value in given.items():
        final, option = tree.trace.values.get(name, value), tree.trace.options.get(name)
        flipped = option and option.is_switch and values.truth(final) != values.truth(value)
        if values.known(final) and (flipped or (name == "CMAKE_CXX_STANDARD" and final != value)):
            sources = [
                other for other in tree.trace.influences.get(name, ()) if other in tree.options
            ]
            reason = next((f" It follows {other}." for other in sources if other != name), "")
            summary = f"This source overrules {name}={value} with {final}.{reason}"
            yield _misread(name, summary, Fix(f"Leave {name} out."))


def _misread(name: str, summary: str, fix: Fix) -> Finding:
    return finding("option.misread", summary, severity="warning", subject=name, fix=fix)


def _on_although_off(tree: Checkout, given: Mapping[str, str]) -> Iterator[Finding]:
    text = "\n".join(tree.files.scripts.values())
    for name, value in given.items():
        if value.upper() not in ("OFF", "FALSE", "NO") or name in tree.options:
            continue
        tests = re.findall(rf"(DEFINED\s{{1,9}})?\b{re.escape(name)}\b", text)
        if tests and all(tests):
            summary = f"This source asks only whether {name} is set, so {name}={value} turns it on."
            fix = Fix(f"Leave {name} out. In a build folder that has it, pass -U{name}.")
            yield _misread(name, summary, fix)


def _data_types(tree: Checkout, given: Mapping[str, str]) -> Iterator[Finding]:
    typed = given.get("DTYPES", "")
    if not typed or not tree.facts.data_types or not tree.has("DTYPES"):
        return
    tested = re.findall(r'DTYPES\s+MATCHES\s+"?(\w+)', "\n".join(tree.files.scripts.values()))
    known = set(tested) or set(tree.facts.data_types)
    if not (wrong := [name for name in typed.split(";") if name and name not in known]):
        return
    names = filter(None, re.split(r"[;,\s]+", typed))
    # A type from a later release has no near spelling here, only a different type.
    meant = [
        n if n in known else None if n in tree.facts.data_types else nearest(n, known)
        for n in names
    ]
    choices = f"This source knows {', '.join(sorted(known))}, with semicolons between them."
    guess = f" Did you mean {options({'DTYPES': ';'.join(map(str, meant))})}?" * all(meant)
    summary = f"DTYPES holds {', '.join(map(repr, wrong))}, which CK passes over in silence."
    yield _misread("DTYPES", summary, Fix(choices + guess))


def _offline_paths(tree: Checkout) -> Iterator[Finding]:
    if not values.truth(tree.trace.values.get(_OFFLINE_PATHS, "")) or not tree.has(_OFFLINE_PATHS):
        return
    for path, text in cpp_search.holding(tree.files.paths, b"MIOPEN_HIP_COMPILER"):
        if joined := _JOINED_TO_TEXT.search(cpp_search.blank_out(text, keep_strings=True)):
            site, without = cpp_search.site_of(path, joined), {_OFFLINE_PATHS: "OFF"}
            yield finding(
                "code.error",
                f"With {_OFFLINE_PATHS} on, this source has a syntax error: expected ')'.",
                subject=_OFFLINE_PATHS,
                evidence=[tree.evidence(text.split("\n")[site.line - 1].strip(), site)],
                fix=Fix(
                    f"Update the source: ROCm 6.2.0 has the fix. Or use {options(without)}.",
                    without=without,
                ),
            )
            return


CHECKS = (
    Check("option.names", check_names, runs_programs=False),
    Check("option.values", check_values, runs_programs=False),
)
