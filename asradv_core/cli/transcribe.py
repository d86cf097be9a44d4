"""Print what a model hears."""

import argparse
from collections import Counter

import asradv_core as asradv
from asradv_core.cli import common
from asradv_core.cli.output import complain, printable
from asradv_core.plugins.specs import DEFAULT_MODEL


def declare(parser: argparse.ArgumentParser) -> None:
    common.declare_inputs(parser)
    parser.add_argument("--model", metavar="SPEC", default=DEFAULT_MODEL, help=common.MODEL_HELP)
    common.declare_loading(parser)


def run(options: argparse.Namespace) -> int:
    data = common.dataset(options)
    model = asradv.load_backend(options.model, device=options.device)
    failed, files = False, Counter(u.audio for u in data if isinstance(u.audio, str))
    for utterance in data:
        is_whole_file = isinstance(utterance.audio, str) and files[utterance.audio] == 1
        name = str(utterance.audio) if is_whole_file and not utterance.offset else utterance.id
        try:
            (heard,) = asradv.transcribe(model, utterance.load())
        except asradv.InputError as error:
            complain(error if name in str(error) else f"{name}: {error}")
            failed = True
        else:
            print(printable(name), printable(heard), sep="\t", flush=True)
    return int(failed)
