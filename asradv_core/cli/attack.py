"""Attack recordings, and save the adversarial audio with its records."""

import argparse
from functools import partial

import asradv_core as asradv
from asradv_core.cli import attack_flags, common
from asradv_core.plugins.specs import DEFAULT_MODEL


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        metavar="SPEC",
        action="append",
        help=f"{common.MODEL_HELP}; repeat it for an ensemble",
    )
    attack_flags.declare(
        parser, ["min-distortion", "max-error"], "min-distortion with a target, max-error without"
    )
    parser.add_argument("--label", metavar="TEXT", help="the true transcript, to get away from")
    common.declare_study(parser)


def run(options: argparse.Namespace) -> int:
    data, targeted = common.read_inputs(options)
    default = asradv.MinDistortion() if targeted else asradv.MaxError()
    (attack,) = attack_flags.build(options, [default])
    goal = {"target": options.target, "label": options.label, "targeted": targeted}
    models = [spec for given in options.model or [DEFAULT_MODEL] for spec in common.ensemble(given)]
    study = partial(asradv.attack_dataset, models, data, options.out, attack=attack, **goal)
    return common.conduct(options, study, prints_examples=True)
