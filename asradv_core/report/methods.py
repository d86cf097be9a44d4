"""A paragraph that states how a run was made, and what to cite for it."""

import re
from importlib import resources
from typing import Any

from asradv_core.report.figures import Figures
from asradv_core.report.prose import attack_in_words, listed
from asradv_core.text.normalizers import description


def methods(figures: Figures) -> str:
    parts = (_what(figures), _attacks(figures), _victims(figures), _counting(figures))
    return " ".join(sentence for part in parts for sentence in part if isinstance(sentence, str))


def bibliography(paragraph: str) -> str:
    """The BibTeX of asradv, and of each work that the paragraph cites."""
    text = resources.files("asradv_core.report").joinpath("references.bib").read_text("utf-8")
    # A comment above each entry says how the paragraph cites it.
    entries = re.findall(r"^% (.*)\n((?:.+\n)+)", text, re.MULTILINE)
    return "\n".join(entry for cited, entry in entries if cited in paragraph)


def _what(figures: Figures) -> list[Any]:
    manifest, count = figures.manifest, figures.attacked["index"].nunique()
    dataset = manifest.get("dataset", {})
    origin = f" from {dataset['name']}" if dataset.get("name") else ""
    read_as = "; ".join(dataset.get("read_as", []))
    return [
        figures.incomplete and f"This run is incomplete: {figures.incomplete}.",
        f"We attacked {count} utterance{'s' * (count != 1)}{origin} on "
        f"{_models(manifest['models'])} with asradv {manifest['versions'].get('asradv-core', '')} "
        f"(seed {manifest['seed']}, on a {'CPU' if manifest['device'] == 'cpu' else 'GPU'}).",
        bool(read_as) and f"The dataset gave {read_as}.",
        figures.left_out
        and f"{figures.left_out} of the inputs could not be processed, and each is left out of the "
        "rows that it would have entered.",
        figures.unscored
        and f"{len(figures.unscored)} are left out for having no transcript to score against.",
        not (figures.left_out or figures.unscored) and "No utterance was excluded.",
    ]


def _attacks(figures: Figures) -> list[Any]:
    budgets: dict[str, dict[str, None]] = {}
    for name, condition in figures.conditions.items():
        levels = budgets.setdefault(attack_in_words(condition), {})
        levels |= {} if figures.budget(name) is None else {f"{figures.budget(name):g}": None}
    attacks = [
        words + f", at {listed(list(at))} dB SNR" * bool(at) for words, at in budgets.items()
    ]
    goals = {condition["targeted"] for condition in figures.conditions.values()}
    has_share = any(one["settings"].get("words_lost") for one in figures.conditions.values())
    harm = (
        "lost that share of the words"
        if has_share
        else "had more word errors than the clean clip's"
    )
    depth = "16-bit" if figures.manifest["bits"] else "floating-point"
    return [
        f"We used {'; '.join(attacks)}.",
        figures.manifest.get("random_targets")
        and "Each target was another sentence of the dataset of similar length, drawn at random.",
        f"Each example was judged on the saved {depth} audio, by the unmodified model.",
        True in goals and "A targeted example was a success if its transcript equalled the target.",
        False in goals and f"An untargeted example was a success if its transcript {harm}.",
        any(cell.already_met for cell in figures.cells)
        and "A clip that met its goal unperturbed is left out of the success rate.",
        figures.curve
        and "The worst case takes, for each utterance, the most harmful example within the budget.",
        not all(cell.adaptive for cell in figures.cells)
        and "A row marked not adaptive rests on examples made without knowledge of the defence.",
    ]


def _victims(figures: Figures) -> list[Any]:
    victims = {name: line["model"] for name, line in figures.victims.items()}
    has_scrambled = any(cell.scrambled_wer for cell in figures.cells)
    return [
        victims and f"The examples were also transcribed by {_models(victims)}.",
        victims and "One control is white noise at each example's SNR.",
        has_scrambled and "Another is its perturbation with the phases of its spectrum randomised.",
    ]


def _counting(figures: Figures) -> list[Any]:
    truth = "the given transcripts"
    if figures.is_own_reference:
        truth = "each model's own transcript of the clean clip"
    return [
        f"Errors are counted against {truth}, after {description(figures.normalizer)}.",
        figures.units and "In a script without spaces, each character counts as a word.",
        "Words lost is the share of reference words outside the longest common subsequence with "
        "the transcript.",
        "WER is summed edits over summed words, and capped WER counts at most one error a word.",
        any(cell.stoi for cell in figures.cells)
        and "Intelligibility is predicted by STOI (Taal et al., 2011).",
        "Intervals are 95%: a percentile bootstrap over utterances (1000 resamples) for error "
        "rates, and Wilson's for success rates.",
    ]


def _models(models: dict[str, Any]) -> str:
    def one(name: str, facts: dict[str, Any]) -> str:
        notes: list[Any] = [
            facts.get("head"),
            facts.get("decoder"),
            "Smoothing" in str(facts.get("defence")) and "after Olivier and Raj, 2021",
            facts.get("revision") and f"revision {facts['revision']:.23}",
        ]
        name = re.sub(r",(\w+)=", r", \1 ", name)
        return f"{name} ({', '.join(filter(None, notes))})" if any(notes) else name

    return listed([one(name, facts) for name, facts in models.items()])
