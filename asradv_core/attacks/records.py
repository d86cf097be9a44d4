"""Attacks and models as a run's record describes them."""

import sys
import zlib
from collections.abc import Sequence
from typing import Any

from torch import nn

from asradv_core.channels.defence import Defended
from asradv_core.models.contracts import Transcriber, decoding_of
from asradv_core.plugins.registry import installed
from asradv_core.runs.identity import digest
from asradv_core.runs.privacy import short_name, shortened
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
    return facts | {
        "citation": vars(type(attack)).get("citation"),
        "settings": shortened(describe(attack)),
    }


def describe_models(models: Sequence[Transcriber], *, identify: bool = False) -> dict[str, Any]:
    """By name. With `identify`, each also gets the identity by which a study reuses its results."""
    names = distinct_names(short_name(model.name) for model in models)
    return {name: _facts(model, identify) for name, model in zip(names, models, strict=True)}


def _facts(model: Transcriber, identify: bool) -> dict[str, Any]:
    details = shortened(describe(dict(getattr(model, "details", {}))))
    facts = {"sample_rate": model.sample_rate, **details, "decoder": decoding_of(model)}
    module = getattr(model, "module", None)
    if isinstance(module, nn.Module) and (identify or not facts.get("revision")):
        facts["weights"] = f"crc32:{zlib.crc32(repr(checksums(module)).encode()):08x}"
    return facts | ({"identity": identity_of(model)} if identify else {})


def identity_of(model: Transcriber) -> str:
    """Its weights, front end and decoder; and behind a defence, all of that defence."""
    if isinstance(model, Defended):
        return digest(identity_of(model.bare), model.channel)
    has_weights = isinstance(getattr(model, "module", None), nn.Module)
    return digest(model, has_weights=has_weights)
