"""Flags that several commands share."""

import argparse

from asradv_core.plugins.specs import DEFAULT_MODEL


def declare_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="audio files")


def declare_loading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda, cuda:1, mps... (default: the best one found)")


MODEL_HELP = f"PLUGIN:SOURCE (default: {DEFAULT_MODEL})"
