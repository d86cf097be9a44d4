"""Print what a model hears."""

import argparse

import asradv_core as asradv
from asradv_core.cli import common
from asradv_core.cli.output import complain, printable
from asradv_core.plugins.specs import DEFAULT_MODEL


def declare(parser: argparse.ArgumentParser) -> None:
    common.declare_inputs(parser)
    parser.add_argument("--model", metavar="SPEC", default=DEFAULT_MODEL, help=common.MODEL_HELP)
    common.declare_loading(parser)


def run(options: argparse.Namespace) -> int:
    model = asradv.load_backend(options.model, device=options.device)
    failed = False
    for path in options.inputs:
        try:
            (heard,) = asradv.transcribe(model, asradv.load_audio(path))
        except asradv.InputError as error:
            complain(error)
            failed = True
        else:
            print(printable(path), printable(heard), sep="\t", flush=True)
    return int(failed)
