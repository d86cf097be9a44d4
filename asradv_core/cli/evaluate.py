"""Measure each model's words lost against budget, under the worst of several attacks."""

import argparse
from functools import partial

import asradv_core as asradv
from asradv_core.cli import attack_flags, common
from asradv_core.plugins.specs import DEFAULT_MODEL


def declare(parser: argparse.ArgumentParser) -> None:
    summary = f"{common.MODEL_HELP}; repeat it to evaluate several; A+B is an ensemble"
    parser.add_argument("--model", metavar="SPEC", action="append", help=summary)
    common.declare_budgets(parser, "40 30 20 10")
    summary = "max-error and pgd, and with a target min-distortion"
    attack_flags.declare(parser, ["max-error", "pgd", "min-distortion"], summary)
    common.declare_study(parser)


def run(options: argparse.Namespace) -> int:
    from asradv_core.study.evaluate import default_attacks

    data, targeted = common.read_inputs(options)
    attacks = attack_flags.build(options, default_attacks(targeted))
    plan = {
        "attacks": attacks,
        "target": options.target,
        "targeted": targeted,
        **common.budgets(options),
    }
    models = list(map(common.ensemble, options.model or [DEFAULT_MODEL]))
    return common.conduct(options, partial(asradv.evaluate, models, data, options.out, **plan))
