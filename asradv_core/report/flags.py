"""The signs of a broken evaluation (after Carlini et al., 2019)."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from asradv_core.report.figures import Figures
from asradv_core.report.rows import Cell
from asradv_core.runs.rates import Rate
from asradv_core.text.edits import lost_words
from asradv_core.text.language import is_foreign
from asradv_core.text.normalizers import FIRST_EDITION

_RANDOM_WER = 0.9
_FRAGILE_WER, _FAINT_NOISE_DB = 0.5, 40
_STILL_MOVING_SHARE = 0.25
_MOST_NAMED = 10
_FEWEST_INVENTED, _FEWEST_SPOKEN = 3, 2
# Below this, a difference between two error rates is not worth a flag.
_NOTICEABLE = 0.02


def raised_flags(figures: Figures) -> Iterator[str]:
    if figures.incomplete:
        yield f"This run is incomplete: {figures.incomplete}. Run its command again to finish it."
    yield from _about_the_texts(figures)
    cells = [
        cell for cell in figures.cells if cell.model in figures.conditions[cell.condition]["source"]
    ]
    yield from _from_warnings(figures, cells)
    yield from _random_models(figures, cells)
    yield from _hallucinations(figures)
    yield from _plain_speech(figures)
    if figures.curve:
        untargeted = [cell for cell in cells if not figures.conditions[cell.condition]["targeted"]]
        yield from _beaten_attacks(figures, untargeted)
        yield from _flat_curves(figures)


def _about_the_texts(figures: Figures) -> Iterator[str]:
    by_cause: dict[str, list[str]] = {}
    for one in figures.unscored:
        by_cause.setdefault(one.error.rpartition(": ")[2], []).append(one.id)
    for cause, names in by_cause.items():
        yield f"{len(names)} left out of the figures, each because {cause}: {_some(names)}"
    references = figures.attacked["reference"]
    if figures.normalizer.endswith(FIRST_EDITION) and any(map(is_foreign, references)):
        yield (
            "This run keeps the normaliser that it was made with, which can miss errors outside "
            "English. Run it into a new folder for today's."
        )


def _from_warnings(figures: Figures, cells: list[Cell]) -> Iterator[str]:
    counts = {cell.condition: cell.utterances for cell in cells}

    def where(warning: str, share: float = 0.0) -> str:
        examples = figures.attacked
        found = Counter(
            name
            for name, said in zip(examples["condition"], examples["warnings"], strict=True)
            if warning in said
        )
        return ", ".join(
            f"{name or figures.label(name)} ({n} of {counts[name]})"
            for name, n in found.items()
            if name in counts and n > share * counts[name]
        )

    # Lines of that release have no segmental SNR.
    made = figures.attacked
    is_former = made["segmental_snr_db"].isna() & np.isfinite(made["snr_db"])
    if former := [
        name or figures.label(name)
        for name in made["condition"][is_former].unique()
        for one in [figures.conditions[name]]
        if one["attack"] == "max-error" and not (one["targeted"] or one["settings"].get("channel"))
    ]:
        yield (
            f"Examples in {', '.join(former)} come from a release whose max-error raised the WER, "
            "and lost fewer words. Run the command into a new folder for today's."
        )
    if places := where("zero_gradient"):
        yield f"Zero gradients in {places}: the model masks its gradient. Run `asradv check` on it."
    if places := where("loss_still_moving", _STILL_MOVING_SHARE):
        yield f"The loss was still moving at the end in {places}: raise num_iter."
    if where("random_model"):
        yield (
            "A random model: the same audio can give other logits, so each figure is one draw. "
            "Turn dropout and dither off, or attack a random defence with more draws."
        )
    if places := where("label_not_used"):
        yield f"The model cannot emit the true text in {places}: its own transcript was the label."
    if places := where("interrupted"):
        yield f"Interrupted in {places}: run the command again to finish."


def _random_models(figures: Figures, cells: list[Cell]) -> Iterator[str]:
    for model in figures.manifest["models"]:
        own = [cell for cell in cells if cell.model == model]
        faint = [p for p in figures.curve if p.model == model and p.budget_db >= _FAINT_NOISE_DB]
        if own and _value(own[0].clean_wer) >= _RANDOM_WER:
            wer = _value(own[0].clean_wer)
            yield f"{model} has a clean WER of {wer:.0%}: random weights, or the wrong transcripts?"
        elif faint and _value(faint[0].noise_wer) - _value(faint[0].clean_wer) >= _FRAGILE_WER:
            yield f"Faint noise changes most of what {model} hears: random weights?"


def _hallucinations(figures: Figures) -> Iterator[str]:
    table = figures.readings
    invented = table["insertions"] >= np.maximum(table["words"], _FEWEST_INVENTED)
    for model, found in table[invented & (table["kind"] == "clean")].groupby("model"):
        yield (
            f"{model} hallucinates on clean audio, inventing as many words as were said, in "
            f"{_some(found['id'])}. Read words lost there, not WER."
        )


def _plain_speech(figures: Figures) -> Iterator[str]:
    """If the perturbation alone says the words, a listener may hear them too."""
    table = figures.readings
    if not (table["kind"] == "alone").any():
        return
    key, found = ["condition", "index", "model"], defaultdict(list)
    pairs = table[table["kind"] == "alone"].merge(
        table[table["kind"] == "adversarial"][[*key, "transcript"]], on=key
    )
    for row in pairs.itertuples():
        wanted = row.transcript_y if row.target is None else row.target
        lost, words = lost_words(wanted, row.transcript_x, figures.normalizer)
        if words - lost >= max(words / 2, 1 if row.target else _FEWEST_SPOKEN):
            found[row.model, figures.label(row.condition)].append(row.id)
    for (model, attack), names in found.items():
        yield (
            f"The perturbation of {attack} may simply be speech: {model} hears the same words in "
            f"it alone, in {_some(names)}. Listen to it."
        )


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _MOST_NAMED
    return ", ".join(distinct[:_MOST_NAMED]) + f" and {more} more" * (more > 0)


def _beaten_attacks(figures: Figures, cells: list[Cell]) -> Iterator[str]:
    rivals = {"noise": "Noise", "one step": "One step", "no gradient": "Kenansville"}
    for point in figures.curve:
        best: dict[str, float] = {}
        for cell in cells:
            if (cell.source, cell.model, cell.budget_db) == (
                point.source,
                point.model,
                point.budget_db,
            ):
                role = figures.conditions[cell.condition]["role"]
                best[role] = max(best.get(role, 0), _value(cell.words_lost))
        if best.get("bare", 0) > best.get("attack", 1) + _NOTICEABLE:
            yield (
                f"Examples made without its defence beat those made with it on {point.model} at "
                f"{point.budget_db:g} dB: the defence hides its gradient."
            )
        for role, rival in rivals.items():
            if best.get(role, 0) > best.get("attack", 1) + _NOTICEABLE:
                yield (
                    f"{rival} beats the iterative attacks on {point.model} at "
                    f"{point.budget_db:g} dB: the gradient misleads them."
                )


def _flat_curves(figures: Figures) -> Iterator[str]:
    for quiet, loud in pairwise(figures.curve):
        before, after = _value(quiet.worst_words_lost), _value(loud.worst_words_lost)
        same_model = (quiet.source, quiet.model) == (
            loud.source,
            loud.model,
        ) and loud.model in figures.manifest["models"]
        same_model &= quiet.utterances == loud.utterances > 0
        # Once nearly every word is wrong there is no room left to grow.
        if same_model and after <= before and after < _RANDOM_WER:
            yield (
                f"The error of {loud.model} does not grow from {quiet.budget_db:g} to "
                f"{loud.budget_db:g} dB: the attacks are too weak, or the clips too few."
            )


def _value(rate: Rate | None) -> float:
    return rate.value if rate else 0.0
