"""A paragraph that states how a run was made, and what to cite for it."""

from typing import Any

from asradv_core.report.figures import Figures
from asradv_core.text.normalizers import description

_STATED_ELSEWHERE = ("type", "bits", "snr_db")
_ONLY_WITH_A_CHANNEL = ("draws", "test_draws", "success_rate")
_STAGES_NOT_RUN = {
    "imperceptible": ("r1", "r2", "ir1", "ir2"),
    "robust": ("stage1", "stage2", "ir1", "ir2"),
    "imperceptible_robust": ("stage1", "stage2"),
}


def methods(figures: Figures) -> str:
    manifest = figures.manifest
    count = figures.attacked["index"].nunique()
    budgets: dict[str, list[str]] = {}
    for name in figures.conditions:
        levels = budgets.setdefault(_attack(figures, name), [])
        if (budget := figures.budget(name)) is not None and f"{budget:g}" not in levels:
            levels.append(f"{budget:g}")
    attacks = [a + (f" at {', '.join(at)} dB SNR" if at else "") for a, at in budgets.items()]
    victims = {line["name"]: line["model"] for line in figures.folder.victims().values()}
    truth = "the given transcripts"
    if figures.is_own_reference:
        truth = "each model's own transcript of the clean clip"
    read_as = manifest.get("dataset", {}).get("read_as")
    sentences = [
        figures.incomplete and f"This run is incomplete: {figures.incomplete}.",
        f"We attacked {count} utterance{'s' * (count != 1)} on {_models(manifest['models'])} "
        f"with asradv {manifest['versions'].get('asradv-core', '')} "
        f"(seed {manifest['seed']}, {manifest['device']}).",
        figures.left_out
        and f"{figures.left_out} of the inputs could not be processed, and each is left out of the "
        "rows that it would have entered.",
        figures.unscored
        and f"{len(figures.unscored)} are left out for having no transcript to score against.",
        read_as and f"The dataset gave: {'; '.join(read_as)}.",
        f"Perturbations: {'; '.join(attacks)}.",
        f"Each was judged on the saved {'16-bit' if manifest['bits'] else 'floating-point'} audio, "
        "by the unmodified model.",
        victims
        and f"The victims were {_models(victims)}; "
        "their noise baseline is white noise at each example's SNR.",
        figures.curve
        and "The worst WER takes, for each utterance, the attack with the most errors.",
        f"WER is summed edits over summed words, against {truth}, after "
        f"{description(figures.normalizer)}; "
        "capped WER counts at most one error for each word.",
        figures.units and "In a script without spaces, each character counts as a word.",
        "Intervals are 95%: a percentile bootstrap over utterances (1000 resamples) for WER, and "
        "Wilson's for success rates.",
    ]
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str))


def _attack(figures: Figures, name: str) -> str:
    condition = figures.conditions[name]
    settings = condition["settings"]
    hidden = [*_STATED_ELSEWHERE, *_STAGES_NOT_RUN.get(settings.get("mode"), ())]
    if not (settings["rooms"] or settings["channel"]):
        hidden += _ONLY_WITH_A_CHANNEL
    stated = _value({key: value for key, value in settings.items() if key not in hidden})
    parts = filter(None, [condition["citation"], stated])
    return f"{figures.label(name)} ({'; '.join(parts)})"


def _models(models: dict[str, Any]) -> str:
    def one(name: str, facts: dict[str, Any]) -> str:
        notes = [
            facts.get("head"),
            facts.get("decoder"),
            facts.get("revision") and f"revision {facts['revision']:.23}",
        ]
        return f"{name} ({', '.join(filter(None, notes))})" if any(notes) else name

    return ", ".join(one(name, facts) for name, facts in models.items())


def _value(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{k}={_value(v)}" for k, v in value.items() if v is not None and k != "type")
        return f"{value['type']}({', '.join(pairs)})" if "type" in value else ", ".join(pairs)
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
