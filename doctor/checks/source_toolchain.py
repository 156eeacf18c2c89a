"""Faults that come from a source and a toolchain of different ROCm releases."""

from doctor.checkout import required_checkout
from doctor.checkout.syntax import is_on
from doctor.checks.release_advice import fitting_toolchain, releases, releases_apart
from doctor.core.causes import finding
from doctor.core.check import Check, Context, Outcome, Skip
from doctor.core.model import Finding, Fix, Severity
from doctor.fixes.advice import configure_with, options
from doctor.toolchain import given_flags, required_toolchain, with_flags
from envs.support.versions import series_of


def check_werror(context: Context) -> Outcome | Finding:
    """With -Weverything and -Werror, each warning that a newer clang adds breaks the build."""
    tree, own_flags = required_checkout(context), given_flags(context, "CXX")
    flags = {flag: c for c in tree.top_level for word in c.arguments for flag in word.split()}
    present = {*flags, *own_flags.split()}
    if not {"-Werror", "-Weverything"} <= present:
        return Outcome("a newer clang's warnings are not errors")
    clang = required_toolchain(context).clang_major or 0
    clang_of_source = releases()["clang"].get(tree.rocm_release, 0)
    new = [
        name
        for name, since in releases()["new-warnings"].items()
        if since <= clang and (since > clang_of_source or tree.project == "ck")
        if present.isdisjoint({"-w", f"-W{name}", f"-Wno-{name}", f"-Wno-error={name}"})
    ]
    if not new:
        return Outcome(f"-Werror is on, and no new warning of clang {clang} is known to fail it")
    # -Wno-NAME overrides -Weverything, even if it comes first on the command line.
    off = " ".join(f"-Wno-{name}" for name in new)
    languages = ("CXX", "HIP") if "HIP" in tree.languages else ("CXX",)
    names = ", ".join(f"-W{name}" for name in new)
    return finding(
        "cxx.werror",
        f"This source makes every warning an error, and is older than clang {clang}'s {names}.",
        severity="warning",
        subject=names,
        evidence=[tree.evidence("-Werror", c.file, c.line) for c in [flags.get("-Werror")] if c],
        fix=configure_with(with_flags(context, off, *languages), "Turn only those off"),
    )


def check_age(context: Context) -> Outcome | Finding:
    release = required_checkout(context).rocm_release
    installed = required_toolchain(context).rocm_release
    if not release or not installed:
        raise Skip("the ROCm release of the source or of HIP is not known")
    wanted, present = series_of(release), series_of(installed)
    if wanted == present:
        return Outcome(f"written for ROCm {release}")
    # Neighbouring releases nearly always work together, and a development head lies between two.
    return finding(
        "rocm.too-old" if present < wanted else "rocm.too-new",
        f"This source was written for ROCm {release}, and may not compile with the "
        f"{'older' if present < wanted else 'newer'} ROCm {present}.",
        severity="info" if releases_apart(release, installed) == 1 else "warning",
        subject=f"ROCm {present}",
        fix=Fix(fitting_toolchain(context)),
    )


def check_too_new_options(context: Context) -> Outcome:
    """Options whose code is known not to compile with this ROCm, although the rest does."""
    tree, installed = required_checkout(context), required_toolchain(context).rocm_release
    findings = []
    for option, last_refusing in tree.facts.too_new_options.items():
        is_built = tree.has(option) and is_on(tree.defines.get(option, "ON"))
        if not (is_built and installed and series_of(installed) <= series_of(last_refusing)):
            continue
        summary = (
            f"{option} is on, and its code needs a newer compiler than ROCm {last_refusing} has. "
            f"This is ROCm {series_of(installed)}."
        )
        # A user who sets the option may have a compiler or a patch that we do not know of.
        is_asked_for, off = option in context.request.defines, {option: "OFF"}
        text = f"{fitting_toolchain(context)} Or build without it: {options(off)}."
        fix = Fix(text, without={} if is_asked_for else off)
        weight: Severity = "warning" if is_asked_for else "error"
        findings.append(finding("rocm.too-old", summary, severity=weight, subject=option, fix=fix))
    return Outcome.of(findings, "no option is known to need a newer ROCm")


CHECKS = (
    Check("cxx.werror", check_werror, after=("cxx.compiler",)),
    Check("rocm.source-age", check_age, after=("cxx.compiler",)),
    Check("rocm.source-options", check_too_new_options, after=("cxx.compiler",)),
)
