"""Write docs/leaderboard.md, its plot and the README's table from the scores in results/.

python benchmarks/leaderboard.py
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from asradv_core.report.plots import drawing
from asradv_core.study import protocol
from asradv_core.study.benchmark import shown

ROOT = Path(__file__).parents[1]
PAGE, PLOT = ROOT / "docs/leaderboard.md", ROOT / "docs/leaderboard.svg"
README = ROOT / "README.md"
COLUMNS = {
    "clean_wer": "clean WER",
    "breaking_snr_db": "breaking SNR",
    "target_snr_db": "target SNR",
    "words_lost": "words lost",
}
TEXT = """\
# Leaderboard

Each entry is a run of [the standard benchmark](benchmark.md), protocol {version}. Lower is more
robust in every column, and the rows are in order of breaking SNR. Brackets hold 95% intervals, and
[16 clips prove little](benchmark.md#what-16-clips-can-prove).

- **Breaking SNR** is the median SNR at which half of a clip's words are lost.
- **Target SNR** is the median SNR at which the model writes a chosen sentence.
- **Words lost** is their share when every 20 ms frame keeps 35 dB SNR.

{table}
{flags}
![The three figures of each entry, with their intervals](leaderboard.svg)

## Submit an entry

Run `asradv benchmark` on a model that others can obtain. Copy its `score.json` into a new folder
of `results/` and run `python benchmarks/leaderboard.py`, which writes this page. Then open a pull
request that gives your command. An unreliable entry is listed with its flags.
"""

Score = dict[str, Any]


def entries() -> dict[str, Score]:
    """By the name of its folder."""
    found = {p.parent.name: json.loads(p.read_text()) for p in ROOT.glob("results/*/score.json")}
    if other := [name for name, score in found.items() if score["protocol"] != protocol.VERSION]:
        raise SystemExit(f"results/{other[0]} is of another protocol; run the benchmark again")
    return dict(sorted(found.items(), key=lambda item: (item[1]["breaking_snr_db"], item[0])))


def page(scores: dict[str, Score]) -> str:
    rows = [["model", "clips", *COLUMNS.values()]]
    for name, score in scores.items():
        model = f"[{_as_text(_name(score))}](../results/{name}/score.json)"
        model += " (unreliable)" * score["unreliable"]
        rows.append([model, str(score["clips"]), *(shown(score, key) for key in COLUMNS)])
    flags = [
        f"- {_as_text(f'{_name(score)}: {flag}')}\n"
        for score in scores.values()
        for flag in score["flags"]
    ]
    return TEXT.format(
        version=protocol.VERSION, table=_table(rows), flags="\n" * bool(flags) + "".join(flags)
    )


def headlines(scores: dict[str, Score]) -> str:
    """The same table without intervals."""
    rows = [["model", *COLUMNS.values()]]
    for score in scores.values():
        model = _as_text(_name(score)) + " (unreliable)" * score["unreliable"]
        rows.append([model, *(shown(score, key).partition(" (")[0] for key in COLUMNS)])
    return _table(rows)


def stamp(scores: dict[str, Score]) -> str:
    """The plot carries this, because its bytes depend on matplotlib's release."""
    return hashlib.sha256(json.dumps(scores).encode()).hexdigest()[:16]


def plot(scores: dict[str, Score], path: Path) -> None:
    with drawing(1, 11, 1.1 + 0.4 * len(scores), 3, stamp(scores)) as (panels, file):
        names = [_name(score) for score in scores.values()]
        for panel, (key, title) in zip(panels, list(COLUMNS.items())[1:], strict=True):
            factor, unit = (100, "%") if key == "words_lost" else (1, "dB")
            for place, score in enumerate(scores.values()):
                colour = "grey" if score["unreliable"] else "C0"
                panel.hlines(place, *(factor * end for end in score["intervals"][key]), colour)
                panel.plot(factor * score[key], place, "o", color=colour, clip_on=False)
            panel.set(xlabel=f"{title} ({unit})", ylim=(len(scores) - 0.5, -0.5))
            panel.set_yticks(range(len(scores)), names)
            panel.spines[["top", "right"]].set_visible(False)
            panel.label_outer()
        panel.figure.suptitle("Further left is more robust", fontsize="medium")
    path.write_bytes(file.getvalue())


def _table(rows: list[list[str]]) -> str:
    header, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])


def _name(score: Score) -> str:
    return re.sub(r"^\w+:", "", score["model"])


def _as_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


if __name__ == "__main__":
    if not (stored := entries()):
        raise SystemExit("results/ has no entry; copy a score.json into a folder of it")
    PAGE.write_text(page(stored))
    plot(stored, PLOT)
    old_table = r"^\| model \| clean WER .*(\n\|.*)*"
    README.write_text(
        re.sub(old_table, lambda _: headlines(stored), README.read_text(), flags=re.M)
    )
