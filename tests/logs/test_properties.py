"""Any bytes end in a report or a refusal, and how a log is dressed never changes its verdict."""

import gzip
import io
import lzma

from hypothesis import given, settings
from hypothesis import strategies as st

from doctor.logs.blocks import BLOCK_BYTES
from doctor.logs.unpack import unpack
from envs.support.errors import UsageError
from tests.support.logs import SAMPLES, errors, findings, progress, rules

PREFIXES = (
    *("[2025-03-27T02:42:20.087Z] ", "2025-09-18T16:59:25.2479530Z ", "01:01:54  ", "##[error]"),
    *("build\tRun make\t2025-09-18T16:59:25.2479530Z ", "2025-01-02T03:04:05.678901Z 01O "),
    *("#12 34.56 ", "34.56 ", "      ", "  │ ", "miopen> ", "       > ", "> ", "> > ", "&gt; "),
    *("\x1b[8mha:////4Lq9+/AAAA==\x1b[0m", "[MIOpen] ", "[rank3]: ", "17: ", "ck-1  | "),
    *("Jun 23 18:52:51 node7 build[41987]: ", "[  412s] ", "INFO:root:", "\t"),
)
NOISE = (
    "[7/90] Building CXX object lib/check_error.cpp.o",
    "-- Looking for error.h - found",
    "-- Performing Test HAS_WERROR - Failed",
    "a.cpp:3:9: warning: unused variable 'n_failed' [-Wunused-variable]",
    "+ export CXXFLAGS=-Werror",
    "Setting up libgpg-error0 (1.47-3) ...",
    "previous session ended with 0 errors",
    "",
)
STYLES = {
    "plain": lambda text: text,
    "curly": lambda text: text.replace("'", "\u2019").replace('"', "\u201d"),
    "colour": lambda text: text.replace("error", "\x1b[01;31m\x1b[Kerror\x1b[m\x1b[K"),
    "bold words": lambda text: text.replace(" not ", " \x1b[1mnot\x1b[0m "),
    "html": lambda text: text.replace("'", "&#39;").replace('"', "&quot;"),
}
samples = st.sampled_from(list(SAMPLES.items()))


@settings(max_examples=400)
@given(
    samples,
    st.lists(st.sampled_from(PREFIXES), max_size=2),
    st.lists(st.sampled_from(NOISE), max_size=40),
    st.sampled_from(list(STYLES)),
    st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]),
)
def test_prefixes_noise_and_encoding_never_change_the_verdict(
    sample, prefixes, noise, style, ending, encoding
):
    log, (cause, line) = sample
    lines = [*noise, *STYLES[style](log).splitlines()]
    dressed = "".join(f"{''.join(prefixes)}{text}{ending}" for text in lines)
    assert errors(dressed.encode(encoding)) == [(cause, line + len(noise))]


@settings(max_examples=100)
@given(samples, st.lists(st.tuples(st.integers(0, 9), st.integers(1, 3)), max_size=4))
def test_interleaved_progress_never_changes_the_cause(sample, insertions):
    log, (cause, _) = sample
    lines = log.splitlines(keepends=True)
    for place, count in insertions:
        lines.insert(place, progress(count))
    assert errors("".join(lines))[0][0] == cause


@settings(max_examples=60)
@given(samples, st.integers(0, 420), st.integers(1, 2))
def test_it_does_not_matter_where_the_blocks_are_cut(sample, before_cut, blocks):
    log, (cause, line) = sample
    rows, left = divmod(blocks * BLOCK_BYTES - before_cut, 100)
    filler = ("x" * 99 + "\n") * (rows - 1) + "x" * (99 + left) + "\n"
    assert errors(filler + log) == [(cause, rows + line)]


FRAGMENTS = [example.encode() for rule in rules().rules for example in rule.examples]
MAGIC = (
    b"",
    b"\x1f\x8b\x08",
    b"\xfd7zXZ\0",
    b"\x28\xb5\x2f\xfd",
    b"PK\3\4",
    b"\xff\xfe",
    b"BZh91AY&SY",
)
pieces = st.one_of(
    st.binary(max_size=30),
    st.sampled_from(FRAGMENTS),
    st.sampled_from([b"\n", b"\r", b"\x1b[", b"\x1b]0;", b"\0", b"\x9b", b"\xed\xa0\x80", b"\x07"]),
)


@settings(max_examples=400)
@given(
    st.sampled_from(MAGIC),
    st.lists(pieces, max_size=12),
    st.sampled_from([bytes, gzip.compress, lambda data: lzma.compress(data, preset=0)]),
    st.none() | st.integers(0, 200),
)
def test_any_bytes_end_in_a_report_or_a_refusal(magic, parts, pack, cut):
    data = pack(magic + b"".join(parts))[:cut]
    try:
        logs = [stream.read() for _, stream in unpack("input", io.BytesIO(data))]
    except UsageError as refusal:
        assert str(refusal).startswith("input")  # noqa: PT017
        return
    for found in (found for log in logs for found in findings(log)):
        shown = (found.summary, found.subject, found.place, *(item.text for item in found.evidence))
        assert not any((c < " " and c != "\t") or "\x7f" <= c <= "\x9f" for c in "".join(shown))
        assert found.evidence[0].line >= 1
