"""An attack's settings as flags of the same names, read from its dataclass."""

import argparse
import dataclasses
import typing
from collections.abc import Iterator
from typing import Any

from asradv_core.errors import SettingError
from asradv_core.plugins.registry import installed
from asradv_core.settings import Settings, one_of, parse_value

_PREFIX = "setting."


def declare(parser: argparse.ArgumentParser, untargeted_default: str = "max-error") -> None:
    parser.add_argument(
        "--attack",
        metavar="NAME",
        help="fgsm, bim, pgd, cw, imperceptible, min-distortion, max-error, universal or a "
        f"plugin's (default: min-distortion with a target, {untargeted_default} without)",
    )
    parser.add_argument(
        "--target", metavar="TEXT", help="what the model should hear; '' is silence"
    )
    parser.set_defaults(default_attacks=("min-distortion", untargeted_default))
    parser.epilog = (
        "Each setting of an attack is a flag, such as --num-iter, --snr-db or --measure. "
        "`--attack NAME --help` lists them."
    )


def declare_settings(parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    """Add the flags of the attack that the arguments name, or of those that they may default to."""
    defaults = parser.get_default("default_attacks")
    if defaults is None:
        return
    scout = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    scout.add_argument("--attack", nargs="?")
    named = scout.parse_known_args(arguments)[0].attack
    # An attack's class brings in torch, which plain --help should not wait for.
    if not named and {"-h", "--help"} & set(arguments):
        return
    if named:
        one_of(*installed().entries["attacks"]).enforce("--attack", named)
    group = parser.add_argument_group(f"settings of {named}")
    flags = {
        path: (field, hint)
        for name in ([named] if named else defaults)
        for path, field, hint in _leaves(installed().load("attacks", name))
    }
    for path, (field, hint) in flags.items():
        shown = "" if field.default is None else f" (default: {_shown(field.default)})"
        extra: dict[str, Any] = {"metavar": "X", **field.metadata.get("flag", {})}
        if hint is bool:
            extra = {"action": argparse.BooleanOptionalAction}
        group.add_argument(
            _flag(path),
            dest=_PREFIX + path,
            default=argparse.SUPPRESS,
            help=(field.metadata.get("summary", "") + shown).replace("%", "%%"),
            **extra,
        )


def given_settings(options: argparse.Namespace) -> dict[str, Any]:
    return {k.removeprefix(_PREFIX): v for k, v in vars(options).items() if k.startswith(_PREFIX)}


def build(options: argparse.Namespace, *, targeted: bool) -> Any:
    """The attack that the flags describe."""
    name = options.attack or options.default_attacks[not targeted]
    return configure(name, given_settings(options))


def configure(name: str, given: dict[str, Any]) -> Any:
    kind = installed().load("attacks", name)
    hints = {path: hint for path, _, hint in _leaves(kind)}
    named: dict[str, Any] = {}
    stages: dict[str, dict[str, Any]] = {}
    for path, text in given.items():
        if path not in hints:
            raise SettingError(f"{name} has no {_flag(path)}; see `--attack {name} --help`")
        value = parse_value(_flag(path), text, hints[path]) if isinstance(text, str) else text
        stage, _, setting = path.rpartition(".")
        (stages.setdefault(stage, {}) if stage else named)[setting] = value
    for stage, changes in stages.items():
        named[stage] = dataclasses.replace(getattr(kind, stage), **changes)
    return kind(**named)


def _leaves(kind: type, prefix: str = "") -> Iterator[tuple[str, "dataclasses.Field[Any]", Any]]:
    hints = typing.get_type_hints(kind)
    for field in dataclasses.fields(kind):
        if isinstance(field.default, Settings):
            yield from _leaves(type(field.default), f"{field.name}.")
        else:
            yield prefix + field.name, field, hints[field.name]


def _flag(path: str) -> str:
    return "--" + path.replace("_", "-").replace(".", "-")


def _shown(default: object) -> str:
    return f"{default:.4g}" if isinstance(default, float) else str(default)
