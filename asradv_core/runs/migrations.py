"""Format 1, as format 2 reads it.

Its results have no keys. Each gets a `former_key` from what that format did record, and a command
that has the same one, the same clean samples and the same texts takes the result over.
"""

import hashlib
import io
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from asradv_core.runs.privacy import file_name, short_message, short_name, shortened
from asradv_core.text.names import distinct_names

# By the names of the command line, which is all that the first release recorded.
_CITATIONS = {
    "fgsm": "Goodfellow et al., 2015",
    "bim": "Kurakin et al., 2017",
    "pgd": "Madry et al., 2018",
    "cw": "Carlini and Wagner, 2018",
    "imperceptible": "Qin et al., 2019",
    "kenansville": "Abdullah et al., 2021",
    "universal": "asradv's own, after Neekhara et al., 2019",
    "min-distortion": "asradv's own",
    "max-error": "asradv's own",
}


def with_citations(manifest: dict[str, Any]) -> dict[str, Any]:
    for condition in manifest.get("conditions", {}).values():
        condition.setdefault("citation", _CITATIONS.get(condition["attack"]))
    return manifest


def former_facts(facts: Mapping[str, Any]) -> list[Any]:
    """What format 1 knew of a model."""
    others = (facts.get(name) for name in ("sample_rate", "defence", "head", "language"))
    return [facts.get("revision") or facts.get("weights"), *others]


def former_key(manifest: Mapping[str, Any], name: str) -> str | None:
    """Of a condition. None if it holds a function, which format 1 knew only by its name."""
    condition = manifest["conditions"][name]
    models = [manifest["models"][source] for source in condition["source"]]
    # Format 1 decoded every clean clip greedily, whatever judged the example.
    decoders = [facts.get("decoder", "greedy decoding") for facts in models]
    known = [
        condition["settings"],
        condition["targeted"],
        list(map(former_facts, models)),
        decoders,
    ]
    text = json.dumps(
        _canonical([*known, manifest["seed"], manifest["normalizer"]]), sort_keys=True
    )
    has_function = '"type": "Function"' in text or condition["settings"].get("loss") not in (
        None,
        "ctc",
        "margin",
    )
    is_new = condition["role"] == "bare"
    return None if has_function or is_new else hashlib.sha256(text.encode()).hexdigest()[:20]


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        kept = {k: v for k, v in value.items() if v is not None and k not in ("models", "left_out")}
        return {key: _canonical(item) for key, item in kept.items()}
    if isinstance(value, list):
        return list(map(_canonical, value))
    return float(value) if isinstance(value, int) else value


class FromFormat1:
    """Each file's content in format 2: with former keys, and without the paths that it held."""

    def __init__(self, manifest: dict[str, Any], victims: Iterable[Mapping[str, Any]]) -> None:
        names = list(dict.fromkeys([*manifest["models"], *(line["name"] for line in victims)]))
        self._names = dict(zip(names, distinct_names(map(short_name, names)), strict=True))
        self.manifest = shortened(manifest) | {"format_version": 2}
        self.manifest["models"] = self._renamed(
            {k: shortened(v) for k, v in manifest["models"].items()}
        )
        for name, condition in manifest["conditions"].items():
            own = self.manifest["conditions"][name]
            own["source"] = [self._names[source] for source in condition["source"]]
            facts = (own["settings"].get("perturbation") or {}).get("facts", {})
            facts["left_out"] = list(map(self.error, facts.get("left_out", [])))
        self._keys = {name: former_key(self.manifest, name) for name in manifest["conditions"]}

    def result(self, line: dict[str, Any]) -> dict[str, Any]:
        texts = {name: self._renamed(line[name]) for name in ("transcripts", "clean_transcripts")}
        origin = line["input"] and line["input"] | {"path": file_name(line["input"]["path"])}
        return line | texts | {"input": origin, "former_key": self._keys.get(line["condition"])}

    def error(self, line: dict[str, Any]) -> dict[str, Any]:
        message = short_message(line["error"], line["error"].partition(": ")[0])
        return line | {
            "error": message,
            "condition": self._names.get(line["condition"], line["condition"]),
        }

    def score(self, line: dict[str, Any]) -> dict[str, Any]:
        return line | {"model": self._names.get(line["model"], line["model"])}

    def victim(self, line: dict[str, Any]) -> dict[str, Any]:
        return {"name": self._names[line["name"]], "model": shortened(line["model"])}

    def _renamed(self, by_model: Mapping[str, Any]) -> dict[str, Any]:
        return {self._names.get(name, name): value for name, value in by_model.items()}

    @staticmethod
    def perturbation(content: bytes) -> bytes:
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            samples, facts = file["samples"], shortened(json.loads(str(file["facts"])))
        for line in facts.get("left_out", []):
            line["error"] = short_message(line["error"], line["error"].partition(": ")[0])
        np.savez(output := io.BytesIO(), samples=samples, facts=json.dumps(facts))
        return output.getvalue()
