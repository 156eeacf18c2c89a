"""What both commands share: loading subcommands, and turning errors into exit codes."""

import argparse
import importlib
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

from envs import __version__
from envs.support.errors import ProductError, UsageError, record_bug, unknown
from envs.support.process import termination_as_interrupt
from envs.support.streams import tolerate_closed_output

INTERRUPTED = 130
DEBUG_VARIABLE = "ROCM_DOCTOR_DEBUG"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


@dataclass(frozen=True)
class CommandLine:
    """A program whose subcommands are modules of `package`, loaded only when they are named.

    A module has `EXAMPLES`, `add_arguments(parser)` and `run(args) -> int`; its docstring is
    its description.
    """

    prog: str
    package: str
    commands: Mapping[str, str]
    about: str
    examples: str
    default: str | None = None
    highest_exit_code: int = 3

    def parser(self, loaded: Sequence[str]) -> argparse.ArgumentParser:
        layout = argparse.RawDescriptionHelpFormatter
        parser = Parser(
            self.prog, description=self.about, epilog=_epilog(self.examples), formatter_class=layout
        )
        parser.add_argument("--version", action="version", version=f"{self.prog} {__version__}")
        parser.add_argument(
            "--completion", choices=("bash", "zsh", "tcsh"), help="print a shell completion script"
        )
        subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
        for name, summary in self.commands.items():
            command = subparsers.add_parser(name, help=summary, formatter_class=layout)
            if name in loaded:
                module = importlib.import_module(f"{self.package}.{name}")
                command.description, command.epilog = module.__doc__, _epilog(module.EXAMPLES)
                command.set_defaults(run=module.run)
                module.add_arguments(command)
        return parser

    def main(self, argv: Sequence[str] | None = None) -> int:
        tolerate_closed_output()
        try:
            with termination_as_interrupt():
                code = self._dispatch(list(sys.argv[1:] if argv is None else argv))
            sys.stdout.flush()
            return code
        except KeyboardInterrupt:
            print(f"{self.prog}: interrupted", file=sys.stderr)
            return INTERRUPTED
        except Exception as error:
            if os.environ.get(DEBUG_VARIABLE):
                raise
            return self._report_error(error)

    def _dispatch(self, words: list[str]) -> int:
        first = words[0] if words else ""
        if first and not first.startswith("-") and first not in self.commands:
            raise unknown("command", first, self.commands)
        general = first.partition("=")[0] in ("-h", "--help", "--version", "--completion")
        if self.default and not general and first not in self.commands:
            words.insert(0, self.default)
        if self.default and first in ("-h", "--help"):
            parser = self.parser([])
            print(f"{parser.format_help()}\nWith no command, the options are those of:\n")
            words = [self.default, first]
        parser = self.parser(words[:1])
        args = parser.parse_args(words)
        if args.completion:
            import shtab

            print(shtab.complete(self.parser(list(self.commands)), args.completion))
            return 0
        if "run" not in args:
            parser.print_help(sys.stderr)
            return 2
        return int(args.run(args))

    def _report_error(self, error: Exception) -> int:
        from envs.support.redaction import safe

        if isinstance(error, ProductError):
            message, code = str(error), error.exit_code
        elif isinstance(error, OSError):
            prefix = f"{error.filename}: " if error.filename else ""
            message, code = f"{prefix}{error.strerror or error}", 3
        else:  # never 1, which would mean that the user's build has a fault
            message, code = f"{record_bug(error)}. {DEBUG_VARIABLE}=1 shows where.", 2
        print(f"{self.prog}: error: {safe(message)}", file=sys.stderr)
        return min(code, self.highest_exit_code)


def _epilog(examples: str) -> str:
    return "examples:\n" + "\n".join(f"  {line}" for line in examples.strip().splitlines())


def split_list(text: str) -> list[str]:
    """Names as people type them: commas, semicolons or spaces between, in any letter case."""
    return list(dict.fromkeys(text.lower().replace(",", " ").replace(";", " ").split()))


def parse_defines(typed: Sequence[str]) -> dict[str, str]:
    """Read `NAME=VALUE` and `NAME:TYPE=VALUE`, as CMake's -D does."""
    defines = {}
    for item in typed:
        name, equals, value = item.partition("=")
        name = name.partition(":")[0].strip()
        if not equals or not name or any(character.isspace() for character in name):
            raise UsageError(f"-D {item!r} is not of the form NAME=VALUE")
        defines[name] = value
    return defines
