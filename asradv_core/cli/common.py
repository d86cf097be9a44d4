"""Flags that several commands share, and what they do with a finished study."""

import argparse
import os
import re
from collections.abc import Callable
from typing import Any

from asradv_core.cli.output import printable, progress_bars
from asradv_core.errors import SettingError
from asradv_core.plugins.registry import installed
from asradv_core.plugins.specs import DEFAULT_MODEL, Spec
from asradv_core.settings import parse_value

MODEL_HELP = f"[PLUGIN:]SOURCE (default: {DEFAULT_MODEL})"
_KEYWORDS = ("seed", "batch_size", "normalizer", "device", "defence", "workers", "scheduler")
_KEYWORDS_OF_A_DATASET = ("limit", "random_targets")


def declare_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="audio files, folders or manifests"
    )
    parser.add_argument("--limit", type=int, metavar="N", help="take a seeded subset")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument(
        "--column",
        metavar="ROLE=NAME",
        action="append",
        default=[],
        help="which column holds the audio, text, target, start, end, duration or channel",
    )
    parser.add_argument("--encoding", metavar="NAME", help="of a manifest that is not Unicode")


def declare_loading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda, cuda:1, mps... (default: the best one found)")


def declare_work(parser: argparse.ArgumentParser) -> None:
    declare_loading(parser)
    parser.add_argument(
        "--defence",
        metavar="SPEC",
        action="append",
        help="a channel in front of each model: mp3:64...",
    )
    parser.add_argument(
        "--batch-size", type=int, metavar="N", help="(default: by length and device)"
    )
    parser.add_argument(
        "--workers", type=int, default=1, metavar="N", help="processes on this machine"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster")


def declare_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", metavar="DIR", required=True, help="the run folder; give it again to resume"
    )


def declare_study(parser: argparse.ArgumentParser) -> None:
    declare_inputs(parser)
    declare_out(parser)
    parser.add_argument(
        "--normalizer",
        metavar="NAME",
        help="whisper-english, whisper-basic, plain or verbatim (default: by the language)",
    )
    declare_work(parser)


def declare_budgets(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--snr-db",
        dest="budgets",
        metavar="DB",
        nargs="+",
        action="extend",
        help=f"budgets (default: {default})",
    )


def ensemble(text: str) -> list[str]:
    """The specs of A+B. A plus may also stand in a path, so it joins only before a model."""
    specs = [""]
    for part in text.split("+"):
        head = re.split(r"[:,]", part)[0]
        is_model = (
            head in installed().entries["backends"]
            or os.path.exists(head)
            or re.fullmatch(r"[\w.-]+/[\w.-]+", head)
        )
        joined = f"{specs[-1]}+{part}" if specs[-1] else part
        if specs[-1] and is_model and not os.path.exists(Spec.parse(joined).argument or joined):
            specs.append(part)
        else:
            specs[-1] = joined
    return specs


def budgets(options: argparse.Namespace) -> dict[str, list[float]]:
    texts = [text for given in options.budgets or [] for text in given.split(",")]
    return {"snr_db": [parse_value("--snr-db", text, float) for text in texts]} if texts else {}


def dataset(options: argparse.Namespace, *, is_whole: bool = False) -> Any:
    from asradv_core.data.dataset import load_dataset

    if wrong := [pair for pair in options.column if "=" not in pair]:
        raise SettingError(f"--column takes ROLE=NAME, such as text=truth, not {wrong[0]!r}")
    return load_dataset(
        options.inputs,
        limit=None if is_whole else options.limit,
        seed=options.seed,
        columns=dict(pair.split("=", 1) for pair in options.column),
        encoding=options.encoding,
    )


def read_inputs(options: argparse.Namespace) -> tuple[Any, bool]:
    """The dataset, and whether the run has targets."""
    from asradv_core.study.plan import is_targeted

    # Random targets are drawn from all of it, and the study takes the subset.
    data = dataset(options, is_whole=options.random_targets)
    is_given = options.target is not None or options.random_targets
    has_label = getattr(options, "label", None) is not None and not is_given
    return data, is_targeted(data, is_given, False if options.untargeted or has_label else None)


def conduct(
    options: argparse.Namespace, study: Callable[..., Any], *, prints_examples: bool = False
) -> int:
    keywords = {
        name: getattr(options, name)
        for name in _KEYWORDS + _KEYWORDS_OF_A_DATASET
        if hasattr(options, name)
    }
    with progress_bars(prints_examples) as bars:
        done = study(**keywords, progress=bars.step, on_result=bars.result)
    return conclude(done, prints_table=not (prints_examples and bars.printed == done.examples == 1))


def conclude(study: Any, *, prints_table: bool = True) -> int:
    lines = repr(study).split("\n") if prints_table else [f"Flag: {flag}" for flag in study.flags]
    for line in [*lines, f"Report: {study.path / 'report.html'}"]:
        print(printable(line))
    return int(bool(study.failures))
