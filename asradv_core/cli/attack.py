"""Attack recordings, and save the adversarial audio with its records."""

import argparse

import asradv_core as asradv
from asradv_core.cli import attack_flags, common
from asradv_core.cli.output import example_line, progress_bars
from asradv_core.plugins.specs import DEFAULT_MODEL


def declare(parser: argparse.ArgumentParser) -> None:
    common.declare_inputs(parser)
    parser.add_argument("--out", metavar="DIR", required=True, help="the run folder")
    parser.add_argument("--model", metavar="SPEC", action="append", help=common.MODEL_HELP)
    attack_flags.declare(parser)
    parser.add_argument("--label", metavar="TEXT", help="the true transcript, to get away from")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--batch-size", type=int)
    common.declare_loading(parser)


def run(options: argparse.Namespace) -> int:
    from asradv_core.run_folder import RunFolder

    attack = attack_flags.build(options, targeted=options.target is not None)
    RunFolder(options.out).require_unused()
    clips = [asradv.load_audio(path) for path in options.inputs]
    models = [
        asradv.load_backend(s, device=options.device) for s in options.model or [DEFAULT_MODEL]
    ]
    named = {name: getattr(options, name) for name in ("target", "label", "seed", "batch_size")}
    try:
        with progress_bars() as bars:
            result = attack(models, clips, progress=bars.step, **named)
    except asradv.Interrupted as stop:
        stop.result.save(options.out)
        raise
    result.save(options.out)
    for example in result:
        print(example_line(example))
    return 0
