"""Correcting a cause by the log's setting, where the error's own line points the wrong way.

For example, "Invalid dpp_ctrl value" looks like an unsupported GPU, but at -O0 it comes from code
that an optimised build would have removed.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from doctor.logs.hits import Hit, quote
from doctor.logs.lines import same_quotes
from doctor.logs.log_setting import LogSetting
from doctor.logs.missing_header import judge_missing_header
from doctor.logs.rocm_history import Change, change_of
from doctor.logs.rules import Rank, Rule
from doctor.logs.shapes import Shape
from doctor.logs.subjects import library_named_in
from envs.support.versions import series_of

_NEEDS_OPTIMIZER = Shape(
    r"dpp_ctrl|[Ii]llegal instruction detected|Cannot select|ran out of registers|error in backend",
    r"constraint '[ni]'|invalid operand (?:for|in) inline asm|couldn't allocate \w+ reg|immarg",
    r"stack frame size|illegal [SV]GPR to|SGPR spill|scavenge|scratch register|requires optimi",
)
_UNKNOWN_NAME = Shape(
    r"(?:undeclared identifier|unknown type name|no (?:member|type|template) named"
    r"|has no member named) '([\w:]+)'",
    r"'([\w:]+)' (?:was not declared|does not name a|has not been declared|is not a member of)",
)
_ROCM_HEADER = Shape(
    r"(?i)(?:/rocm[^/]*/(?:[^/]+/){0,2}?|/usr/|_rocm_sdk_\w+/)include/"
    r"(?:hip|roc|ck|thrust|hsa|miopen)",
    r"/include/hip/|__clang_(?:hip|cuda)_",
)
_SYSTEM_HEADER = Shape(
    r"^/usr/(?:local/)?include/|/include/(?:c\+\+|g\+\+-v\d+)/|/lib/clang/|/MSVC/"
)
# A conda environment brings headers of its own, which can come before those that a build expects.
_STRAY_HEADER = Shape(r"(?:conda\d?|miniforge\d?)/(?:envs/[^/]+/)?include/(?!c\+\+)([\w-]+)/")
_VENDORED_CK = Shape(r"(?:third.?party|3rdparty|csrc|extern\w*|_deps)/composable_?kernel")
# Released source, as package builders compile it. It has built elsewhere.
_RELEASED_SOURCE = Shape(
    r"/spack-src/|/var/tmp/portage/|/\.cache/(?:yay|paru)/|/makepkg/|/(?:rpmbuild|builddir)/",
    r"/pip-(?:install|req-build)-|-packages/|/conda-bld/|/easybuild/|^/build/source/|/nix/store/",
    r"(?:^|/)[A-Za-z][\w+-]*-v?\d+\.\d[\d.]*/",  # An unpacked archive, such as hypre-2.31.0/
)
_API_ERROR = Shape(
    r"no (?:matching|member|type|template|viable)|has no member|not (?:been )?declared|undeclared",
    r"is not a member|too (?:few|many) (?:template )?arguments|unknown type|does not name",
    r"request for member|cannot (?:convert|initialize)|incomplete type|redefinition|conflicting",
)
_SYNTAX_ERROR = Shape(
    r"^expected |^extraneous |^stray |unterminated|missing terminating|syntax error|conflict marker"
)
_GCC = Shape(r"(?:^|[/-])(?:[gc]\+\+|g?cc)(?:-[\d.]+)?$")
_VERSION_CANDIDATES = ("rocm.too-old", "rocm.too-new", "rocm.mixed-versions", "code.error")
_EITHER = (
    "If the source is yours, fix the line that is named. Otherwise it was probably written "
    "for other versions of ROCm, the compiler or a library: build the release of it that matches "
    "them, or update to a newer one that has the patch. Check that all headers come from one ROCm "
    "version, and report the bug upstream if it stays."
)
_FROM_ANY_HEADER = ("code.error", "rocm.too-old", "rocm.too-new", "cxx.stdlib-too-new")


def reassess(hits: Sequence[Hit], setting: LogSetting) -> list[Hit]:
    """The hits with corrected causes, without the compile errors that a corrected one explains."""
    corrected = [_reassessed(hit, setting) if hit.severity == "error" else hit for hit in hits]
    explained = {
        new.step
        for old, new in zip(hits, corrected, strict=True)
        if new is not old and new.cause != "code.error" and not new.rule.candidates
    }
    return [hit for hit in corrected if hit.cause != "code.error" or hit.step not in explained]


def _reassessed(hit: Hit, setting: LogSetting) -> Hit:
    tests = (
        *(_mixed_headers, _unoptimized, _changed_name, _changed_library),
        *(_unlinked_library, _foreign_header, judge_missing_header),
    )
    if hit.rule.is_users:
        return hit
    corrections = (test(hit, setting) for test in tests)
    return next(filter(None, corrections), hit)


def _corrected(hit: Hit, rule: Rule, **values: str) -> Hit:
    rule.rank = min(hit.rank, Rank.GENERAL)
    rule.confidence = "likely" if rule.candidates else "certain"
    return replace(hit, rule=rule, cause=rule.cause, values={**hit.values, **values})


def _files(hit: Hit) -> list[str]:
    files = (hit.place, *(file for file, _ in hit.compilation.related))
    return [file.replace("\\", "/") for file in files if file]


def _mixed_headers(hit: Hit, setting: LogSetting) -> Hit | None:
    """The error involves HIP headers of another ROCm than the one that the build uses."""
    if hit.cause not in (*_FROM_ANY_HEADER, "rocm.mixed-versions") or not hit.place_line:
        return None
    files = _files(hit)
    has_own_rocm = setting.installation.kind != "distro" and setting.prefix
    if has_own_rocm and (header := next(filter(_is_distros_header, files), None)):
        rule = Rule(
            "rocm.mixed-versions",
            summary="The distro's HIP headers in /usr/include/hip are used in place of those of "
            "the ROCm in {prefix}",
            fix="Remove the distro's HIP development package (libamdhip64-dev on Debian and "
            "Ubuntu, rocm-hip-devel on Fedora), and configure in an empty build directory. "
            "Without root, add `-isystem {prefix}/include` to CMAKE_HIP_FLAGS and CMAKE_CXX_FLAGS.",
        )
        return _with_line_of(_corrected(hit, rule, subject="/usr/include/hip"), header)
    releases = {found for file in files for found in re.findall(r"^/opt/rocm-[\d.]+", file)}
    if len(releases) < 2:
        return None
    rule = Rule("rocm.mixed-versions", summary="One compilation uses headers of {subject}")
    return _corrected(hit, rule, subject=" and ".join(sorted(releases)))


def _is_distros_header(file: str) -> bool:
    return re.search(r"(?:^/usr|/\.\./\.\.)/include/hip/", file) is not None and "/opt/" not in file


def _with_line_of(hit: Hit, file: str) -> Hit:
    """Add the note that names `file` to the evidence."""
    lines = hit.scene.after(80) if hit.scene and file != hit.place else ()
    naming = [quote(hit.evidence[0].file or "", line) for line in lines if file in line.text]
    hit.evidence = [*hit.evidence[:1], *naming[:1], *hit.evidence[1:]]
    return hit


def _unoptimized(hit: Hit, setting: LogSetting) -> Hit | None:
    """The GPU back end rejects code that only constant folding and inlining make valid."""
    is_from_back_end = hit.cause.startswith(("targets.", "cxx.crash", "code.error"))
    if not is_from_back_end or not _NEEDS_OPTIMIZER.search(same_quotes(hit.evidence[0].text)):
        return None
    if (hit.compilation.optimization or setting.optimization) != "-O0":
        return None
    rule = Rule("cxx.needs-optimization", summary="The device code does not compile at -O0")
    if "dpp_ctrl" not in hit.evidence[0].text and "constraint" not in hit.evidence[0].text:
        rule.candidates = ("cxx.needs-optimization", hit.cause)
        rule.decide = "cmake -DCMAKE_BUILD_TYPE=Release build && cmake --build build"
    return _corrected(hit, rule, subject="-O0")


def _changed_name(hit: Hit, setting: LogSetting) -> Hit | None:
    """An unknown name is one that a ROCm release added or removed, or is only a typing error."""
    message = same_quotes(hit.values.get("message", ""))
    unknown = _unknown_name(message) if hit.cause in _FROM_ANY_HEADER else ""
    name = unknown or hit.subject
    is_about_a_name = unknown or hit.cause in ("rocm.too-old", "link.undefined-symbol")
    is_about_a_header = hit.cause in ("dependency.missing", "rocm.not-found") and ".h" in name
    if not name or not (is_about_a_name or is_about_a_header):
        return None
    if change := change_of(name, message):
        rule = _removed(change, setting, bool(is_about_a_header)) if change.removed else None
        rule = rule or (_added(change, setting) if change.added else None)
        dates = {"release": change.removed or change.added, "instead": change.instead}
        return _corrected(hit, rule, subject=name, **dates) if rule else None
    is_own_name = setting.project == "MIOpen" and name.startswith("miopen")
    if hit.cause == "rocm.too-old" and unknown and (is_own_name or _is_typo(name, message)):
        return _corrected(hit, Rule("code.error", summary="{location}: {message}"), subject="")
    return None


def _removed(change: Change, setting: LogSetting, is_header: bool) -> Rule | None:
    if setting.rocm and series_of(setting.rocm) < series_of(change.removed):
        return None
    if_absent = " If ROCm is older already, install the package that has {subject}."
    return Rule(
        "rocm.too-new",
        summary="The source uses {subject}, which ROCm {release} removed",
        fix="Use a newer release of the source, one that supports ROCm {release}. To patch it "
        "yourself, use {instead}. Or build it with an older ROCm than {release}."
        + (if_absent if is_header and not setting.rocm else ""),
        candidates=("rocm.too-new", "dependency.missing") if is_header else (),
    )


def _added(change: Change, setting: LogSetting) -> Rule:
    if not setting.rocm or series_of(setting.rocm) < series_of(change.added):
        return Rule(
            "rocm.too-old",
            summary="The source uses {subject}, which came with ROCm {release}",
            fix="Upgrade to ROCm {release} or newer. Or check out an older version of the source, "
            "one that supports the installed ROCm. If ROCm is new enough, the source lacks an "
            "#include, or older headers in /usr/include/hip come first.",
        )
    return Rule(
        "rocm.mixed-versions",
        summary="ROCm {rocm} has {subject}, so the build seems to use files of an older release",
        candidates=("rocm.mixed-versions", "code.error"),
    )


def _unknown_name(message: str) -> str:
    found = _UNKNOWN_NAME.search(message)
    return next(filter(None, found.groups())).rpartition("::")[2] if found else ""


def _is_typo(name: str, message: str) -> bool:
    """The compiler suggests a name that differs by one letter, or by the order of two."""
    if not (suggestion := re.search(r"did you mean '(\w+)'", message)):
        return False
    shared = SequenceMatcher(None, name, suggestion[1]).get_matching_blocks()
    return max(len(name), len(suggestion[1])) - sum(block.size for block in shared) <= 1


def _changed_library(hit: Hit, setting: LogSetting) -> Hit | None:
    """The source calls a library whose interface changes with each release."""
    message = same_quotes(hit.values.get("message", ""))
    if hit.cause != "code.error" or not _API_ERROR.search(message):
        return None
    strays = (_STRAY_HEADER.search(file) for file in _files(hit)[1:])
    library = library_named_in(message, hit.place.replace("\\", "/"))
    if not (library := library or next((stray[1] for stray in strays if stray), "")):
        return None
    culprit = "{location}" if hit.place else "The source"
    rule = Rule(
        "dependency.version",
        summary=culprit + " does not fit this version of {subject}: {message}",
        blame="unknown",
        candidates=("dependency.version", "code.error"),
    )
    return _corrected(hit, rule, subject=library)


def _unlinked_library(hit: Hit, setting: LogSetting) -> Hit | None:
    """An undefined symbol shows by its name which library has it."""
    if hit.cause != "link.undefined-symbol" or hit.rule.fix:
        return None
    if not (library := library_named_in(hit.subject.partition("(")[0], "")):
        return None
    fix = (
        f"The symbol is {library}'s. Add that library to the link line (target_link_libraries). If "
        "it is there, its headers are of another version or C++ ABI than its binary: remove the "
        "second installation, or rebuild or reinstall it in the matching version."
    )
    return replace(hit, rule=replace(hit.rule, fix=fix))


def _foreign_header(hit: Hit, setting: LogSetting) -> Hit | None:
    """An error inside a header that the project does not own points at the set-up too."""
    if hit.cause != "code.error" or not hit.place_line or hit.rule.candidates:
        return None
    place, files = hit.place.replace("\\", "/"), _files(hit)
    if _ROCM_HEADER.search(place) and _GCC.search(hit.compilation.compiler):
        rule = Rule("cxx.wrong-compiler", summary="GCC cannot compile ROCm's header {place}")
        rule.candidates = ("cxx.wrong-compiler", "code.error")
        return _corrected(hit, rule)
    if _SYSTEM_HEADER.search(place) and not _ROCM_HEADER.search(place):
        suspects = ("code.error", "cxx.stdlib-too-new", "cxx.stdlib-too-old", "dependency.version")
    elif _VENDORED_CK.search(place) or _involves_rocm(hit, files):
        suspects = ("code.error", *_VERSION_CANDIDATES[:3])
    elif _RELEASED_SOURCE.search(place) or not _is_plain_mistake(hit):
        suspects = ("code.error", "dependency.version", "rocm.too-new", "cxx.stdlib-too-new")
    else:
        return None
    return replace(hit, rule=replace(hit.rule, candidates=suspects, fix=hit.rule.fix or _EITHER))


def _is_plain_mistake(hit: Hit) -> bool:
    """No version of a compiler or a library would accept it: bad syntax, or a typing error."""
    message = same_quotes(hit.values.get("message", ""))
    return bool(_SYNTAX_ERROR.search(message)) or _is_typo(_unknown_name(message), message)


def _involves_rocm(hit: Hit, files: Sequence[str]) -> bool:
    """The error is in a ROCm header or a kernel built at run time, or is about a HIP name."""
    message = same_quotes(hit.values.get("message", ""))
    names_hip = re.search(r"'(?:const )?(?:_*hip|HIP|roc[a-z]+_|__half|__builtin_amdgcn)", message)
    is_declared_there = "no matching" in message and any(map(_ROCM_HEADER.search, files))
    is_in_rocm = _ROCM_HEADER.search(files[0]) or "/comgr-" in files[0]
    return bool(names_hip or is_declared_there or is_in_rocm)
