"""Reading what earlier releases stored."""

from typing import Any

RECORDED_LATER = ("decoder",)
"""Facts that a run of format 1 may lack, and that can then not be compared."""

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
