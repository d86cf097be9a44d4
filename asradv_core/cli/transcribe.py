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
    data = asradv.load_dataset(options.inputs, limit=options.limit, seed=options.seed)
    model = asradv.load_backend(options.model, device=options.device)
    failed = False
    for utterance in data:
        is_whole_file = utterance.duration is None and not utterance.offset
        name = str(utterance.audio) if is_whole_file else utterance.id
        try:
            (heard,) = asradv.transcribe(model, utterance.load())
        except asradv.InputError as error:
            complain(error if name in str(error) else f"{name}: {error}")
            failed = True
        else:
            print(printable(name), printable(heard), sep="\t", flush=True)
    return int(failed)
