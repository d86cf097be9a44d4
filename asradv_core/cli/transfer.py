"""Make examples on each source, and measure what each victim hears."""

import argparse
from functools import partial

import asradv_core as asradv
from asradv_core.cli import attack_flags, common


def declare(parser: argparse.ArgumentParser) -> None:
    for flag, summary in (
        ("--source", "A+B is an ensemble"),
        ("--victim", "may be transcribe-only"),
    ):
        parser.add_argument(
            flag, metavar="SPEC", nargs="+", action="extend", required=True, help=summary
        )
    common.declare_budgets(parser, "30 20")
    attack_flags.declare(parser, ["max-error"], "max-error through a channel that varies its input")
    parser.add_argument("--with-pgd", action="store_true", help="add plain L2 PGD, for comparison")
    common.declare_study(parser)


def run(options: argparse.Namespace) -> int:
    from asradv_core.study.transfer import BUDGETS, default_attack

    data, targeted = common.read_inputs(options)
    attacks = attack_flags.build(options, [default_attack(targeted)])
    attacks += [asradv.PGD(norm=2, bits=attacks[0].bits)] * options.with_pgd
    budgets = common.budgets(options) or (
        {} if getattr(attacks[0], "epsilon", None) else {"snr_db": list(BUDGETS)}
    )
    plan = {"attacks": attacks, "target": options.target, "targeted": targeted, **budgets}
    sources = list(map(common.ensemble, options.source))
    return common.conduct(
        options, partial(asradv.transfer, sources, options.victim, data, options.out, **plan)
    )
