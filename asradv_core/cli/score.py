"""Judge a saved run with another model."""

import argparse
from functools import partial

import asradv_core as asradv
from asradv_core.cli import common


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run folder")
    parser.add_argument(
        "--model", metavar="SPEC", action="append", required=True, help="PLUGIN:SOURCE"
    )
    common.declare_work(parser)


def run(options: argparse.Namespace) -> int:
    return common.conduct(options, partial(asradv.score, options.folder, options.model))
