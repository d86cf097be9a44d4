"""Check that a backend keeps the contract that attacks rely on."""

import argparse

import asradv_core as asradv
from asradv_core.cli import common
from asradv_core.cli.output import printable


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help="PLUGIN:SOURCE")
    parser.add_argument("--audio", metavar="FILE", help="a clip to check with (a synthetic vowel)")
    common.declare_loading(parser)


def run(options: argparse.Namespace) -> int:
    from asradv_core.testing import check_backend

    audio = asradv.load_audio(options.audio) if options.audio else None
    model = asradv.load_backend(options.spec, device=options.device)
    failed = False
    for check, status, detail in check_backend(model, audio=audio):
        print(printable(f"{status:8}{check:13}{detail}"), flush=True)
        failed |= status == "failed"
    return int(failed)
