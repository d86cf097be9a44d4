"""Rebuild a run's report.html and tables."""

import argparse

import asradv_core as asradv
from asradv_core.cli import common
from asradv_core.settings import parse_value


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run folder")
    parser.add_argument(
        "--examples", metavar="N", help="how many get pictures, or all (default: 100)"
    )


def run(options: argparse.Namespace) -> int:
    given = options.examples and options.examples.replace("all", "none")
    shown = {"examples": parse_value("--examples", given, int | None)} if given else {}
    common.conclude(asradv.write_report(options.folder, **shown))
    return 0
