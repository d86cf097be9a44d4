"""What a run found, in a sentence or two."""

from asradv_core.report.figures import NOT_ADAPTIVE, Figures
from asradv_core.report.rows import Cell
from asradv_core.runs.rates import Rate

_MOST_MODELS = 2


def finding(figures: Figures) -> list[str]:
    """For the models that lost most, their strongest attack at the quietest budget."""
    is_a_transfer = figures.manifest["kind"] != "evaluate" and bool(figures.scores)
    cells = [
        cell
        for cell in figures.cells
        if cell.words_lost and (cell.model in figures.scores or not is_a_transfer)
    ]
    attacks = [c for c in cells if figures.conditions[c.condition]["role"] != "noise"] or cells
    found = []
    attacks = [
        c._replace(model=figures.brief_names[c.model], source=figures.brief_names[c.source])
        for c in attacks
    ]
    models = dict.fromkeys(c.model for c in sorted(attacks, key=lambda c: -_value(c.words_lost)))
    for model in list(models)[:_MOST_MODELS]:
        own = [cell for cell in attacks if cell.model == model]
        untargeted = [cell for cell in own if not cell.target_wer]
        targeted = [cell for cell in own if cell.target_wer]
        if untargeted:
            best = max(untargeted, key=lambda c: (c.budget_db or -999, _value(c.words_lost)))
            found.append(_lost(figures, best, len({cell.attack for cell in untargeted}) > 1))
        if targeted:
            found.append(_reached(max(targeted, key=lambda c: (_value(c.success), c.snr_db))))
    others = ["The tables have the other models."] * (len(models) > _MOST_MODELS)
    return ["This run is incomplete."] * bool(figures.incomplete) + found + others


def _lost(figures: Figures, cell: Cell, is_strongest: bool) -> str:
    names, place = figures.brief_names, (cell.source, cell.model, cell.budget_db)
    noises = (
        p.noise_words_lost
        for p in figures.curve
        if (names[p.source], names[p.model], p.budget_db) == place
    )
    controls = {
        "on the clean clips": cell.clean_words_lost,
        "under noise as loud": cell.scrambled_words_lost or next(noises, cell.noise_words_lost),
    }
    against = " and ".join(f"{rate.value:.0%} {said}" for said, rate in controls.items() if rate)
    words = (
        "the words that it hears in the clean audio" if figures.is_own_reference else "the words"
    )
    return (
        f"{_setting(cell)}, {cell.model} lost {_value(cell.words_lost):.0%} of {words} under "
        f"{'the strongest attack, ' * is_strongest}{_attack(cell)}"
        f"{f', against {against}' * bool(against)}."
    )


def _reached(cell: Cell) -> str:
    tried = cell.utterances - cell.already_met
    return (
        f"{_setting(cell)}, {cell.model} gave the exact target for "
        f"{round(_value(cell.success) * tried)} of {tried} under {_attack(cell)}."
    )


def _setting(cell: Cell) -> str:
    level = f"{'a median' if cell.utterances > 1 else 'an'} SNR of {cell.snr_db:.0f} dB"
    level = level if cell.budget_db is None else f"{cell.budget_db:g} dB SNR"
    return f"On {cell.utterances} clip{'s' * (cell.utterances != 1)} at {level}"


def _attack(cell: Cell) -> str:
    name = cell.attack.replace(" (targeted)", "").replace("targeted, ", "")
    name += f" ({NOT_ADAPTIVE})" * (not cell.adaptive and NOT_ADAPTIVE not in name)
    return name + f" made on {cell.source}" * (cell.source != cell.model)


def _value(rate: Rate | None) -> float:
    return rate.value if rate else 0.0
