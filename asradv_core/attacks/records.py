"""Attacks and models as a run's record describes them."""

import zlib
from collections.abc import Sequence
from typing import Any

from torch import nn

from asradv_core.models.contracts import Transcriber
from asradv_core.plugins.registry import installed
from asradv_core.settings import describe
from asradv_core.tensors import checksums
from asradv_core.text.names import distinct_names


def attack_name(attack: object) -> str:
    """The name that the command line knows its class by."""
    name, entries = type(attack).__name__, installed().entries["attacks"].items()
    return next((key for key, e in entries if e.provider.target.endswith(f":{name}")), name)


def describe_condition(
    attack: object, source: list[str], targeted: bool, role: str = "attack"
) -> dict[str, Any]:
    facts = {"attack": attack_name(attack), "source": source, "targeted": targeted, "role": role}
    return facts | {"settings": describe(attack)}


def describe_models(models: Sequence[Transcriber]) -> dict[str, Any]:
    return dict(zip(distinct_names(m.name for m in models), map(_facts, models), strict=True))


def _facts(model: Transcriber) -> dict[str, Any]:
    facts = {"sample_rate": model.sample_rate, **describe(dict(getattr(model, "details", {})))}
    # Without this, a model that was trained further would resume its former self's run.
    if not facts.get("revision") and isinstance(
        module := getattr(model, "module", None), nn.Module
    ):
        facts["weights"] = f"crc32:{zlib.crc32(repr(checksums(module)).encode()):08x}"
    return facts
