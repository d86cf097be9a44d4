"""Put several runs or models in one table, with an interval on each difference."""

import argparse

import asradv_core as asradv
from asradv_core.cli.output import printable


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", metavar="RUN", nargs="+", help="run folders")
    parser.add_argument("--out", metavar="DIR", required=True, help="for the tables and the page")


def run(options: argparse.Namespace) -> int:
    result = asradv.compare(options.folders, options.out)
    for line in [*repr(result).split("\n"), f"Report: {result.path / 'report.html'}"]:
        print(printable(line))
    return 0
