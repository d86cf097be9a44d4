"""`asradv`: parse, run one command, and turn errors into one line and an exit status."""

import argparse
import atexit
import gc
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

from asradv_core.cli import (
    attack,
    attack_flags,
    benchmark,
    check,
    compare,
    evaluate,
    plugins,
    report,
    score,
    transcribe,
    transfer,
)
from asradv_core.cli.output import complain
from asradv_core.errors import AsradvError, SettingError

_COMMANDS = (
    *(transcribe, attack, evaluate, benchmark, transfer),
    *(score, compare, report, plugins, check),
)
_FAILED, _USAGE, _INTERRUPTED = 1, 2, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingError(f"{message}; see `{self.prog} --help`")


def main(argv: Sequence[str] | None = None) -> int:
    # Collecting the frameworks' objects one by one would only delay the exit.
    atexit.register(gc.freeze)
    arguments = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = _parser(arguments).parse_args(arguments or ["--help"])
        return int(options.run(options))
    except AsradvError as error:
        complain(error)
        return _USAGE if isinstance(error, SettingError) else _FAILED
    except KeyboardInterrupt:
        complain("interrupted; what was saved stays, and the same command goes on from there")
        return _INTERRUPTED
    except BrokenPipeError:
        return _FAILED


def _parser(arguments: list[str]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="asradv",
        description="Measure how robust a speech recognizer is to adversarial audio.",
        epilog="Exit status: 0 the run finished, 1 some input could not be processed, 2 usage.",
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2]
        summary = module.__doc__
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(run=module.run)
        module.declare(command)
        if arguments[:1] == [name]:
            attack_flags.declare_settings(command, arguments[1:])
    return parser
