"""Attacks and models as a run's record describes them."""

import sys
import zlib
from collections.abc import Sequence
from typing import Any

from torch import nn

from asradv_core.models.contracts import Transcriber, decoding_of
from asradv_core.plugins.registry import installed
from asradv_core.settings import describe
from asradv_core.tensors import checksums
from asradv_core.text.names import distinct_names


def attack_name(attack: object) -> str:
    """The name that the command line knows its class by."""
    kind = type(attack)
    for name, entry in installed().entries["attacks"].items():
        # By the class itself: a stranger's may have the name of one of ours.
        module, _, attribute = entry.provider.target.partition(":")
        if attribute == kind.__name__ and getattr(sys.modules.get(module), attribute, None) is kind:
            return name
    return kind.__name__


def describe_condition(
    attack: object, source: list[str], targeted: bool, role: str = "attack"
) -> dict[str, Any]:
    facts = {"attack": attack_name(attack), "source": source, "targeted": targeted, "role": role}
    return facts | {"citation": vars(type(attack)).get("citation"), "settings": describe(attack)}


def describe_models(models: Sequence[Transcriber]) -> dict[str, Any]:
    return dict(zip(distinct_names(m.name for m in models), map(_facts, models), strict=True))


def _facts(model: Transcriber) -> dict[str, Any]:
    facts = {"sample_rate": model.sample_rate, **describe(dict(getattr(model, "details", {})))}
    facts["decoder"] = decoding_of(model)
    # Without this, a model that was trained further would resume its former self's run.
    if not facts.get("revision") and isinstance(
        module := getattr(model, "module", None), nn.Module
    ):
        facts["weights"] = f"crc32:{zlib.crc32(repr(checksums(module)).encode()):08x}"
    return facts
