"""Validated settings, and their conversion from text and to JSON. Imports no torch."""

import dataclasses
import inspect
import math
import numbers
import os
import types
import typing
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

from asradv_core.errors import SettingError

T = TypeVar("T")

UNIT = 1 / 32768
"""One step of 16-bit audio, the unit in which the papers give amplitudes."""


class Rule(NamedTuple):
    """What a setting must be, in words and as a test."""

    wording: str
    holds: Callable[[Any], bool]

    def enforce(self, name: str, value: object) -> None:
        if not self.holds(value):
            raise SettingError(f"{name} must be {self.wording}, not {value!r}")


def number(wording: str, holds: Callable[[float], bool]) -> Rule:
    def is_valid(value: Any) -> bool:
        real = isinstance(value, numbers.Real) and not isinstance(value, bool)
        return real and math.isfinite(value) and holds(value)

    return Rule(wording, is_valid)


def whole(least: int) -> Rule:
    return number(
        f"a whole number, {least} or more", lambda v: isinstance(v, numbers.Integral) and v >= least
    )


def whole_between(low: int, high: int) -> Rule:
    wording = f"a whole number from {low} to {high}"
    return number(wording, lambda v: isinstance(v, numbers.Integral) and low <= v <= high)


def between(low: float, high: float) -> Rule:
    return number(f"a number from {low:g} to {high:g}", lambda v: low <= v <= high)


def one_of(*choices: object) -> Rule:
    return Rule(" or ".join(map(repr, choices)), lambda value: value in choices)


def optional(rule: Rule) -> Rule:
    return Rule(rule.wording, lambda value: value is None or rule.holds(value))


COUNT = whole(1)
POSITIVE = number("a positive number", lambda v: v > 0)
NON_NEGATIVE = number("zero or a positive number", lambda v: v >= 0)
FRACTION = number("between 0 and 1, exclusive", lambda v: 0 < v < 1)
DECIBELS = between(-200, 200)
FLAG = one_of(True, False)
AMPLITUDE = number(
    "an amplitude above 0 and at most 1 (divide 16-bit units by 32768)", lambda v: 0 < v <= 1
)


def setting(
    default: T, summary: str, rule: Rule | None = None, *, has_flag: bool = True, **flag: Any
) -> T:
    """A field of an attack, a channel or another `Settings` dataclass.

    Args:
        default: its value when none is given.
        summary: its line in `help()` and in `--help`.
        rule: what a value must be, such as `between(0, 1)`.
        has_flag: false for a setting that cannot be written on a command line.
        flag: further keywords of argparse's `add_argument`.
    """
    facts = {"summary": summary, "rule": rule, "has_flag": has_flag, "flag": flag}
    return dataclasses.field(default=default, metadata=facts)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Base of the frozen dataclasses that are validated when built."""

    def __init_subclass__(cls) -> None:
        # So that help() and --help give each setting in the same words.
        inherited = {k: v for k, v in cls.__dataclass_fields__.items() if k not in vars(cls)}
        lines = [
            f"    {name}: {summary}"
            for name, one in (vars(cls) | inherited).items()
            if isinstance(one, dataclasses.Field) and (summary := one.metadata.get("summary"))
        ]
        if lines and cls.__doc__:
            cls.__doc__ = "\n".join([inspect.cleandoc(cls.__doc__), "", "Args:", *lines])

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if rule := field.metadata.get("rule"):
                rule.enforce(field.name, value)
            elif isinstance(field.default, Settings) and not isinstance(value, type(field.default)):
                kind = type(field.default).__name__
                raise SettingError(f"{field.name} must be a {kind}(...), not {value!r}")


def parse_value(name: str, text: str, hint: Any) -> Any:
    """Read a flag's or a spec's text as the annotated type; other types stay text."""
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    kinds = list(typing.get_args(hint)) if is_union else [hint]
    for kind in list(kinds):
        if typing.get_origin(kind) is Literal:
            kinds += map(type, typing.get_args(kind))
    if type(None) in kinds and text.lower() == "none":
        return None
    if bool in kinds:
        one_of("true", "false").enforce(name, text.lower())
        return text.lower() == "true"
    for kind in (int, float):
        if kind in kinds:
            try:
                return kind(text)
            except ValueError:
                if str not in kinds and (kind is float or float not in kinds):
                    wanted = "a whole number" if kind is int else "a number"
                    raise SettingError(f"{name} must be {wanted}, not {text!r}") from None
    return text


def describe(value: object) -> Any:
    """Any setting as JSON, for the record of a run."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {
            f.name: describe(getattr(value, f.name)) for f in dataclasses.fields(value) if f.repr
        }
        return {"type": type(value).__name__, **fields}
    if isinstance(value, dict):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    # A default repr holds a memory address, which would differ between runs.
    return getattr(value, "__qualname__", type(value).__qualname__)
