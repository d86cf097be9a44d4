"""An evaluation's plots."""

import io
from typing import Any

import numpy as np

from asradv_core.report.figures import Figures


def plot_curves(figures: Figures) -> bytes:
    """WER against budget, and with targets success against distortion, as one SVG."""
    import matplotlib
    from matplotlib.figure import Figure

    # Each source as its first model hears it.
    heard = {point.source: point.model for point in reversed(figures.curve)}
    curves = [
        [point for point in figures.curve if (point.source, point.model) == (source, heard[source])]
        for source in dict.fromkeys(point.source for point in figures.curve)
    ]
    targeted = [name for name, condition in figures.conditions.items() if condition["targeted"]]
    with matplotlib.rc_context(
        {"text.parse_math": False, "svg.hashsalt": "asradv", "text.usetex": False}
    ):
        figure = Figure(figsize=(10 if targeted else 7, 3.6 * len(curves)), layout="constrained")
        axes: Any = figure.subplots(len(curves), 1 + bool(targeted), squeeze=False)
        for panels, points in zip(axes, curves, strict=True):
            _plot_errors(panels[0], figures, points)
            if targeted:
                own = [name for name in targeted if figures.source(name) == points[0].source]
                _plot_successes(panels[1], figures, points, own)
            counts = " to ".join(
                dict.fromkeys(str(f(p.utterances for p in points)) for f in (min, max))
            )
            status = ", incomplete" * bool(figures.incomplete)
            panels[0].set_title(
                f"{points[0].source} ({counts} clips{status})", loc="left", fontsize="medium"
            )
        for panel in axes.flat:
            panel.invert_xaxis()
            panel.set_ylim(bottom=0)
            panel.set_xlabel("SNR (dB); louder to the right")
            panel.spines[["top", "right"]].set_visible(False)
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()


def _plot_errors(panel: Any, figures: Figures, points: list[Any]) -> None:
    lines: dict[str, list[tuple[float, float]]] = {}
    for cell in figures.cells:
        if (
            (cell.source, cell.model) == (points[0].source, points[0].model)
            and cell.budget_db is not None
            and cell.wer
            and not cell.target_wer
        ):
            lines.setdefault(cell.attack, []).append((cell.budget_db, 100 * cell.wer.value))
    if worst := [(p.budget_db, *(100 * end for end in p.worst_wer)) for p in points if p.worst_wer]:
        budgets, values, lows, highs = zip(*worst, strict=True)
        panel.fill_between(budgets, lows, highs, color="black", alpha=0.08, linewidth=0)
        panel.plot(
            budgets, values, "o-", color="black", linewidth=2.5, label="worst of the attacks"
        )
    for label, line in lines.items():
        panel.plot(*zip(*line, strict=True), ".--", linewidth=1.2, label=label)
    if points[0].clean_wer:
        panel.axhline(100 * points[0].clean_wer.value, color="grey", linestyle=":", label="clean")
    panel.set_ylabel("WER (%)")
    panel.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))


def _plot_successes(panel: Any, figures: Figures, points: list[Any], targeted: list[str]) -> None:
    for name in (name for name in targeted if figures.budget(name) is None):
        column = figures.columns(name, points[0].model)
        levels = np.sort(column["snr_db"][column["met"] == 1])[::-1]
        shares = 100 * np.arange(len(levels) + 1) / max(np.isfinite(column["met"]).sum(), 1)
        if len(levels):
            panel.step([levels[0], *levels], shares, where="post", color="grey")
    reached = [(p.budget_db, 100 * p.target_success.value) for p in points if p.target_success]
    panel.plot(*zip(*reached, strict=True), "o", color="black", clip_on=False)
    panel.set_ylabel("targets reached (%)")
    panel.set_ylim(top=100)
