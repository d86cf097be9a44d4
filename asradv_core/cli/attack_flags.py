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


def declare(parser: argparse.ArgumentParser, defaults: list[str], summary: str) -> None:
    parser.add_argument(
        "--attack",
        metavar="NAME",
        help="fgsm, bim, pgd, cw, imperceptible, min-distortion, max-error, universal or a "
        f"plugin's (default: {summary})",
    )
    parser.add_argument(
        "--target", metavar="TEXT", help="what the model should hear; '' is silence"
    )
    parser.add_argument(
        "--random-targets", action="store_true", help="draw each from the dataset's sentences"
    )
    parser.add_argument("--untargeted", action="store_true", help="ignore the dataset's targets")
    parser.set_defaults(default_attacks=defaults)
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
        if path == "snr_db" and "--snr-db" in parser.format_usage():
            continue
        shown = "" if field.default is None else f" (default: {_shown(field.default)})"
        extra: dict[str, Any] = {"metavar": "X", **field.metadata.get("flag", {})}
        if hint in (bool, bool | None):
            extra = {"action": argparse.BooleanOptionalAction}
        group.add_argument(
            _flag(path),
            dest=_PREFIX + path,
            default=argparse.SUPPRESS,
            help=(field.metadata.get("summary", "") + shown).replace("%", "%%"),
            **extra,
        )


def build(options: argparse.Namespace, defaults: list[Any]) -> list[Any]:
    """The named attack, or else the defaults, each with those of the flags that it has."""
    from asradv_core.attacks.records import attack_name

    given = {k.removeprefix(_PREFIX): v for k, v in vars(options).items() if k.startswith(_PREFIX)}
    kinds = (
        [installed().load("attacks", options.attack)] if options.attack else [*map(type, defaults)]
    )
    known = {path for kind in kinds for path, _, _ in _leaves(kind)}
    if unknown := sorted(given.keys() - known):
        name = attack_name(defaults[0])
        raise SettingError(f"{name} has no {_flag(unknown[0])}; see `--attack {name} --help`")
    if options.attack:
        return [_configure(kinds[0], {}, given)]
    return [_configure(type(default), _changed_fields(default), given) for default in defaults]


def _changed_fields(attack: Any) -> dict[str, Any]:
    plain = type(attack)()
    names = (field.name for field in dataclasses.fields(attack))
    return {n: getattr(attack, n) for n in names if getattr(attack, n) != getattr(plain, n)}


def _configure(kind: Any, named: dict[str, Any], given: dict[str, Any]) -> Any:
    hints = {path: hint for path, _, hint in _leaves(kind)}
    stages: dict[str, dict[str, Any]] = {}
    for path in given.keys() & hints.keys():
        text = given[path]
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
        elif field.metadata.get("has_flag", True):
            yield prefix + field.name, field, hints[field.name]


def _flag(path: str) -> str:
    return "--" + path.replace("_", "-").replace(".", "-")


def _shown(default: object) -> str:
    return f"{default:.4g}" if isinstance(default, float) else str(default)
