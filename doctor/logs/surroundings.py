"""What the lines around an error show: whether it was expected, and whether the run went on."""

from collections.abc import Iterator
from itertools import takewhile

from doctor.logs.lines import Line, Spot, same_quotes
from doctor.logs.shapes import CMAKE_END, PROGRESS, PROGRESS_LINE, QUOTATION, WORKAROUND, Shape

LAST_LINES = 15
"""How many lines count as the end of a log."""
_REMARK_LINES = 10
_TEST_PROGRAM_LINES = 400

_FEATURE_TEST = Shape(
    r"cmTC_[0-9a-f]|CMakeScratch|CMakeTmp|conftest\.c|CompilerId[A-Z./]|meson-private"
)
# CMake stops if this one fails.
_COMPILER_TEST = Shape(r"test(?:C|CXX|HIP)Compiler\.")
_AUTOCONF_STEP = Shape(r"^configure:\d+: (checking|error)")
_COMPILES_NOTHING = Shape(r"(?:cc|\+\+|clang)\S* .* -(?:[cEPS]|x ?\S+) +/dev/null")
_COMMAND_FAILED = (
    r"\*\*\*(?! Done|$)|FAILED|FAILURE|build stopped|errors occurred|Traceback|terminate called"
    r"|Aborted|ABORTED|UNSTABLE|exit(?:ed with)?(?: exit)? (?:code|status):? [1-9]|non-zero"
)
_FAILURE = Shape(_COMMAND_FAILED, r"(?i:\b(?:error|fatal)\b)")
_FATAL = Shape(_COMMAND_FAILED, r"CMake Error|\w(?:Error|Exception): |MIOpen Error|^ERROR|^Error")
_RETRY = Shape(r"(?i)retry|trying again|attempt \d|fall(?:ing|s)? ?back|trying (?:next|other)")
_CARRIED_ON = Shape(
    rf"^{PROGRESS}|^-- (?:The \w+ compiler|Configuring done|Found|Detecting|extracting)",
    r"^Fetched \d|^Setting up |^Complete!|Downloaded newer image|Pull complete|' saved \[",
    r"(?:objects|deltas): 100%|^Checking out Rev|Successfully ",
    r"(?i:succeeded|download\w*\W+(?:done|complete))",
)
# Unlike a progress line, none of these can come from another job of a parallel build.
_NEXT_PHASE = Shape(
    r"^-- (?:Performing Test|Looking for|Configuring done|Found )|^checking .*\.\.\. |^\[1/\d+\] ",
    r"(?i:\bfinish(?:ed)? (?:build|compil)|\bbuild (?:finished|succeeded|complete)|^successfully )",
    r"(?i:fall(?:ing|s)? ?back|(?:retrying|trying again) with|\bflag\b.* not supported)",
    r"(?:^| )-[-\w]\S* is not supported by",
)
_WORKING = Shape(
    r"Verifies|PASSED|\b[Pp]assed\b|100%\||\bit/s|\w/s(?:ec)?\b|[Ee]xecuted in |\bloss\b",
    r"(?i:^.{0,40}\b(?:wrote|saved|done|finished in|completed?|success\w*|listening|ready)\b)",
)
_TEST_PASSED = Shape(r"^\[ +(?:OK|SKIPPED) +\]|^Test Passed\.")
_TEST_EDGE = Shape(r"^\[ +(?:RUN|FAILED|OK|SKIPPED) +\]|^Test (?:Passed|Failed)\.|Test +# *\d+: ")
_TEST_NAME = Shape(r"(?:^\[ RUN +\]|Test +# *\d+:|^Start +\d+:|^\d+/\d+ Test:|^___+) ([^\s,]+)")
_GTEST_RUNNING = Shape(r"^\[(?:-{10}\] \d+ tests? from| RUN +\])")
_TEST_ENDED_BADLY = Shape(_COMMAND_FAILED, r"Failure|Segmentation|Killed|what\(\)")
_COMPLAINT = Shape(
    r"(?i)\b(?:fail|cannot|can't|could(?: not|n't)|unable|does(?: not|n't)|invalid|unsupported"
    r"|missing|not (?:found|located|set|installed|supported))"
)
_ROUTINE = Shape(
    rf"^{PROGRESS}|^g?make\S*: |^ninja: |^-- |^\[Pipeline\]|^FAILED: |^-+>|^[\W\d]*$|^cd |^In file",
    r" (?:DEBUG|INFO) ",
)


def in_feature_test(spot: Spot) -> bool:
    """Whether the line is output of a trial compilation, which is allowed to fail."""
    for line in spot.upwards(25):
        if _COMPILER_TEST.search(line.text):
            return False
        if _FEATURE_TEST.search(line.text):
            return not ("conftest" in line.text and _stops_configure(spot))
        if PROGRESS_LINE.search(line.text) or CMAKE_END.search(line.text):
            break
    # hipcc prints the command after its errors. One that compiles /dev/null only tries a flag.
    return b"/dev/null" in spot.buffer[spot.end : spot.end + 4096] and any(
        line.text.startswith("failed to execute:") and _COMPILES_NOTHING.search(line.text)
        for line in spot.after(3)
    )


def _stops_configure(spot: Spot) -> bool:
    """In Autoconf's config.log, the last test before the error holds the real reason."""
    steps = (_AUTOCONF_STEP.search(line.text) for line in spot.after(_TEST_PROGRAM_LINES))
    return next((step[1] for step in steps if step), "") == "error"


def in_passed_test(spot: Spot) -> bool:
    if not any(word in spot.following for word in (b" OK ]", b"SKIPPED", b"Test Passed")):
        return False
    edge = next((line for line in spot.after(60) if _TEST_EDGE.search(line.text)), None)
    return edge is not None and bool(_TEST_PASSED.search(edge.text))


def in_test_with_no_result(spot: Spot) -> bool:
    """Whether the log is cut off inside a run of GoogleTest in which nothing has failed."""
    is_in_run = any(_GTEST_RUNNING.search(line.text) for line in spot.before(30))
    return is_in_run and not any(_TEST_ENDED_BADLY.search(line.text) for line in spot.after(60))


def complaints_before(spot: Spot) -> Iterator[Line]:
    """The lines just above a failure, in its own command, that say that something is wrong."""
    for line in takewhile(lambda line: not ends_job(line), spot.before(_REMARK_LINES)):
        is_output = not (QUOTATION.search(same_quotes(line.text)) or _ROUTINE.search(line.text))
        if is_output and _COMPLAINT.search(line.text):
            yield line


def carried_on(spot: Spot) -> bool:
    """Whether the run continued after this line as if nothing had happened."""
    failed, retried, later = _in_failed_job(spot), False, list(spot.after(60))
    for line in later:
        retried = retried or bool(_RETRY.search(line.text))
        if _CARRIED_ON.search(same_quotes(line.text)):
            soon = (line.text for line in later[:4] if "***" in line.text)
            return retried or not (failed or any(soon))
        failed = failed or bool(_FAILURE.search(line.text))
    # A fatal error can have a long trace below it. Any other line needs less proof.
    enough = 60 if _FAILURE.search(spot.line.text) or _FATAL.search(spot.line.text) else 20
    return not failed and (len(later) >= enough or ended_well(spot))


def was_only_a_probe(spot: Spot) -> bool:
    """Whether a script ran the compiler to see if it works, and went on when it did not."""
    for line in spot.after(12):
        if QUOTATION.search(line.text) and not line.text.startswith("-- "):
            continue
        if _FATAL.search(line.text):
            break
        if _NEXT_PHASE.search(line.text) or WORKAROUND.search(line.text.partition("note: ")[0]):
            return not _in_failed_job(spot)
    return False


def _in_failed_job(spot: Spot) -> bool:
    """Ninja prints FAILED: before the output of a command that failed."""
    return any(line.text.startswith("FAILED: ") for line in spot.before(12))


def ended_well(spot: Spot) -> bool:
    """Whether only a few lines are left in the log, and they show work and no failure."""
    rest = [line.text for line in spot.after(LAST_LINES + 1)]
    if len(rest) > LAST_LINES or any(map(_FAILURE.search, rest)):
        return False
    return any(map(shows_work, [text for text in rest if text][-3:]))


def shows_work(text: str) -> bool:
    return bool(_WORKING.search(text)) and not _COMPLAINT.search(text)


def test_name(spot: Spot) -> str:
    names = (_TEST_NAME.search(line.text) for line in spot.before(200))
    return next((name[1] for name in names if name), "")


def last_words(spot: Spot) -> Line | None:
    """What a command printed, given the line that says only that it failed."""
    if spot.line.text.startswith("FAILED: "):
        output = list(takewhile(lambda line: not ends_job(line), spot.after(8)))
        lines = output[1:]  # Ninja repeats the command first
    else:
        lines = list(takewhile(lambda line: not ends_job(line), spot.before(6)))
        lines[:0] = (line for line in lines[::-1] if _COMPLAINT.search(line.text))
    said = (line for line in lines if not _ROUTINE.search(line.text))
    return next((line for line in said if not QUOTATION.search(line.text)), None)


def ends_job(line: Line) -> bool:
    starts_another = line.text.startswith(("FAILED: ", "+ ", "ninja:"))
    return starts_another or bool(PROGRESS_LINE.search(line.text))
