"""-D options that the tree lacks, misreads or refuses."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from doctor.checkout import Checkout, cpp_search, required_checkout
from doctor.checkout.syntax import is_on
from doctor.checks.blockers import findings_of, solution
from doctor.cmake.trial import Trial
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip
from doctor.core.model import Finding, Fix
from doctor.fixes.advice import options
from envs.support.errors import nearest

_OFFLINE_PATHS = "MIOPEN_OFFLINE_COMPILER_PATHS_V2"
# With that option the macro is a call, and a call cannot be joined to a string literal.
_JOINED_TO_TEXT = re.compile(
    r'""[ \t]*MIOPEN_HIP_COMPILER\b|(?<!define )MIOPEN_HIP_COMPILER[ \t]*""'
)


def _last_trial(context: Context) -> Trial | None:
    try:
        return solution(context).trial
    except Skip:
        return None


def check_names(context: Context) -> Outcome:
    tree, trial = required_checkout(context), _last_trial(context)
    typed = context.request.typed_options
    if trial and trial.done.ok:
        findings = unread_options(tree, typed.keys() & trial.transcript.unused_options, trial.cache)
    else:
        findings = unread_options(tree, filter(partial(_looks_like_the_trees, tree), typed), ())
    return Outcome.of(findings, "this source knows every option")


def _looks_like_the_trees(tree: Checkout, name: str) -> bool:
    """Without CMake's list of unused options, judge only names that resemble the tree's own."""
    if name.startswith("CMAKE_") or name.endswith(("_DIR", "_ROOT")):
        return False
    has_prefix = tree.facts.option_prefix and name.startswith(tree.facts.option_prefix)
    return bool(
        has_prefix or name in tree.facts.passing_options or _nearest(name, tree.words, 0.88)
    )


def _nearest(name: str, known: Iterable[str], cutoff: float) -> str | None:
    """A word in lower case is not taken for an option."""
    return nearest(name, (w for w in sorted(known, reverse=True) if not w.islower()), cutoff)


def unread_options(tree: Checkout, names: Iterable[str], cached: Iterable[str]) -> list[Finding]:
    """A name that the tree mentions is not reported, since other options may make CMake read it."""
    unread = sorted(name for name in names if not tree.has(name))
    real = (tree.words | set(cached)).difference(unread)
    findings = []
    for name in unread:
        advice = "Leave it out, or check its spelling."
        if guess := _nearest(name, tree.options, 0.88) or _nearest(name, real, 0.85):
            advice = f"Did you mean {guess}?"
        elif guess := _nearest(name, real, 0.7):
            advice += f" The nearest name that this source has is {guess}."
        summary = f"This source has no option {name}, so it changes nothing."
        fix = Fix(tree.facts.passing_options.get(name, advice))
        findings.append(
            finding("option.unknown", summary, severity="warning", subject=name, fix=fix)
        )
    return findings


def check_values(context: Context) -> Outcome:
    tree, given = required_checkout(context), context.request.typed_options
    findings = [
        *_outside_choices(tree, given),
        *_on_although_off(tree, given),
        *_data_types(tree, given),
        *_offline_paths(tree),
    ]
    if trial := _last_trial(context):
        findings += _overruled(trial, given)
        findings += findings_of(context, "option.values")
    return Outcome.of(findings, "the source accepts these options")


def _outside_choices(tree: Checkout, given: Mapping[str, str]) -> Iterator[Finding]:
    for command in tree.commands_with("STRINGS"):
        match command.name, *command.arguments:
            case "set_property", "CACHE", name, "PROPERTY", "STRINGS", *listed if given.get(name):
                choices = ";".join(listed).split(";")
                if given[name] in choices or "$" in "".join(choices) or name.startswith("CMAKE_"):
                    continue
                guess = nearest(given[name], choices)
                text = f"Did you mean {guess}?" if guess else f"Choose from {', '.join(choices)}."
                yield _misread(name, f"This source does not know {name}={given[name]}.", Fix(text))


def _overruled(trial: Trial, given: Mapping[str, str]) -> Iterator[Finding]:
    for name, last in trial.transcript.last_values.items():
        value = given.get(name, last)
        is_switch = name in trial.cache and trial.cache[name].kind == "BOOL"
        differs = is_on(last) != is_on(value) if is_switch else last != value
        was_passed = trial.defines.get(name, value) == value  # a fix may have changed it
        if differs and was_passed and (is_switch or name == "CMAKE_CXX_STANDARD"):
            summary = f"This source overrules {name}={value} with {last}."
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
            fix = Fix(f"Leave {name} out. If it is already cached, pass -U{name}.")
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
    # A type that only later releases have is not a typo, so no similar name is suggested.
    meant = [
        n if n in known else None if n in tree.facts.data_types else nearest(n, known)
        for n in names
    ]
    choices = f"This source knows {', '.join(sorted(known))}, with semicolons between them."
    guess = f" Did you mean {options({'DTYPES': ';'.join(map(str, meant))})}?" if all(meant) else ""
    summary = f"DTYPES holds {', '.join(map(repr, wrong))}, which CK silently ignores."
    yield _misread("DTYPES", summary, Fix(choices + guess))


def _offline_paths(tree: Checkout) -> Iterator[Finding]:
    if not is_on(tree.option_value(_OFFLINE_PATHS)) or not tree.has(_OFFLINE_PATHS):
        return
    for path, text in cpp_search.holding(tree.files.paths, b"MIOPEN_HIP_COMPILER"):
        if joined := _JOINED_TO_TEXT.search(cpp_search.blank_out(text, keep_strings=True)):
            line, without = cpp_search.position_of(path, joined).line, {_OFFLINE_PATHS: "OFF"}
            yield finding(
                "code.error",
                f"With {_OFFLINE_PATHS} on, this source has a syntax error: expected ')'.",
                subject=_OFFLINE_PATHS,
                evidence=[tree.evidence(text.split("\n")[line - 1].strip(), path, line)],
                fix=Fix(
                    f"Update the source: ROCm 6.2.0 has the fix. Or use {options(without)}.",
                    without=without,
                ),
            )
            return


CHECKS = (
    Check("option.names", check_names, configures=True),
    Check("option.values", check_values, configures=True),
)
