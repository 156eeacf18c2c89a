"""What the ordinary lines of a build look like: progress, commands, warnings, test results."""

import re
from collections.abc import Callable
from functools import cached_property

from doctor.logs.patterns import Regex


class Shape:
    """A fixed expression for one short line. `re` starts a search much faster than RE2 does."""

    def __init__(self, *alternatives: str) -> None:
        self._source = "|".join(alternatives)

    @cached_property
    def search(self) -> Callable[[str], re.Match[str] | None]:
        return re.compile(self._source).search


PROGRESS = r"\[ *\d+(?:%|/\d+)[^\]\n]{0,30}\] ?[A-Za-z/]"
_JOB_STARTS = (
    PROGRESS,
    r"FAILED: (?:\[code|\S*[A-Za-z][^:\s]*\s)",  # Ninja
    r"Start +\d+: |Test +# *\d+: .* Passed|\d+/\d+ Testing: ",  # CTest
    r"(?m:(?:^| )-- [A-Z])",  # CMake
    r"(?m:(?:^|[\]Z] |\d  )[+$] \S)|\w@[\w.-]+[: ]\S*[$#>] \S",  # set -x, a prompt
    r"\[Pipeline\] stage|##\[group\]|Step \d+/\d+ :",
)
JOB_START = Regex("|".join(_JOB_STARTS))
"""A job is one command or one CTest test."""
STEP_START = Regex(r"\[ RUN +\]|errors? generated|___ test")
"""A step is one compilation or one test case within a job."""

# A path may hold colons. It may hold spaces only at the start of a line, where its start is clear.
PATH = r"(?:^(?:\w:[\\/]|\.{0,2}/)(?:[^\s:]|:(?!\s)| (?![\s./-]))+?|(?<!\S)\S+?)"
PROGRESS_LINE = Shape(f"^{PROGRESS}")
CMAKE_HEADER = Shape(r"CMake (?:Deprecation )?(?:Error|Warning)(?: \(dev\))?(?: at | in |:)")
CMAKE_END = Shape(r"^(?:-- |CMake (?:Deprecation )?(?:Error|Warning)|Call Stack|g?make\S*: |\+ )")
COMPILE_ERROR = Shape(
    rf"(?P<file>{PATH})(?::(?P<line>\d+)(?::\d+)?|\((?P<msvc_line>\d+)(?:,\d+)?\)): "
    r"(?P<fatal>fatal )?error(?: \w+)?:? *(?P<message>.*)"
)
QUOTATION = Shape(
    # A compiler's command line
    r"^(?:\[\d+/\d+\] )?(?:(?:cd \S+|:) && )?(?:\S*ccache )?\S*(?:\+\+|cc|clang|cmake)"
    r"(?:-[\d.]+|\.exe)? +-\S* \S*[^:\s] ",
    # An echoed command
    r"^(?:\++ (?!Timeout \+)|\$ )|^\S+@\S+[$#] |^(?:Run )?(?:echo|printf|grep) ",
    r"^(?:Step \d+/\d+ : |\[[^\]]+\] )?RUN ",
    # Source code in a diagnostic or a traceback
    r"^\d* *\| |^(?:#|//) |^File '.*', line|^(?:raise|except|assert|return|if|print)[ (].*[):]$",
    r"^warnings\.warn\(",
    # A compiler's warning or note
    rf"^{PATH}:\d+:(?: (?:warning|note|remark):|   required)",
    # The name of a commit or a test
    r"^Commit message: |^HEAD is now at |^-- (?:Performing Test|Looking for) |^\[ +(?:RUN|OK) +\]",
)
WARNING = Shape(
    r"^(?:\S+ ){0,3}?[\[(]?(?:\w*Warning|WARNING|warning|WARN|W|INFO|Info\d?|DEBUG)(?:[:\])]| \[)",
    r"^(?:[WI]\d*|N:|WARNING|WARN|INFO) |level=(?i:warn|info|debug)",
    r"^(?:\S+ ){1,3}INFO (?!.*(?i:error))|'available': [Ff]alse",
    r"^-- (?!Configuring incomplete|Check for working .* broken$)",
    r"[Rr]etrying|[Ww]ill retry|\(ignored\)|[Ff]alling back|non-fatal|[:,] ignor(?:ed|ing)\.?$",
)
WORKAROUND = Shape(
    r"(?i)^(?!.*(?:error|fatal|exception))(?:(?:note|hint|tip):|(?:skipping|removing|disabling) "
    r"|.*(?:[,.;:-] +(?:skipping|disabling|defaulting|building (?:without|for))|be skipped"
    r"|[,.;] +(?:using|assuming|will (?:use|build))|is ignored)\b)"
)
"""A remark on how the run continues without something, such as "dvc not found, skipping"."""
