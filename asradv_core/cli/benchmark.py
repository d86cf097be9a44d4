"""Score one model by the standard protocol, which has nothing to tune."""

import argparse
from functools import partial

import asradv_core as asradv
from asradv_core.cli import common
from asradv_core.plugins.specs import DEFAULT_MODEL


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("librispeech", metavar="LIBRISPEECH", help="a folder that holds test-clean")
    parser.add_argument("--model", metavar="SPEC", action="append", help=common.MODEL_HELP)
    parser.add_argument(
        "--size",
        choices=("quick", "full"),
        default="quick",
        help="16 clips of 2 to 4 s, or 200 of up to 20 s (default: quick)",
    )
    common.declare_out(parser)
    common.declare_work(parser)


def run(options: argparse.Namespace) -> int:
    models = options.model or [DEFAULT_MODEL]
    given = models[0] if len(models) == 1 else models, options.librispeech, options.out
    return common.conduct(options, partial(asradv.benchmark, *given, size=options.size))
