"""asradv and the peer side by side.

    python benchmarks/run.py LIBRISPEECH --quick      one clip of each kind, short runs
    python benchmarks/run.py LIBRISPEECH              every job, which takes hours

Finished jobs are kept in --out, so the same command resumes.
"""

import argparse
import json
import re
import statistics
from collections import defaultdict
from pathlib import Path

import quality
import speed
from cases import TARGETED
from matplotlib.figure import Figure

PLOTTED = {
    "peer-cw-1000": "asr-attacks, C&W",
    "cw-1000": "CarliniWagner",
    "peak-50": "MinDistortion, 50 passes",
    "peak-300": "MinDistortion, 300 passes",
}


def pooled(rows: list[dict], key: str) -> str:
    errors, words = map(sum, zip(*(row.get(key, (0, 0)) for row in rows), strict=True))
    return f"{errors / words:9.0%}" if words else " " * 9


def print_table(records: dict[str, dict]) -> None:
    by_attack = defaultdict(list)
    for job, record in records.items():
        if job.startswith("speed/"):
            print(job, {name: round(value, 3) for name, value in record.items()})
        else:
            by_attack[job.partition("/")[0]].append(record)
    columns = ("peak_db", "snr_db", "l_theta", "passes", "seconds")
    headings = (*columns, "lost", "WER")
    print(f"{'means over clips':24}{'succeeded':>10}", *(f"{c:>9}" for c in headings))
    for attack, rows in by_attack.items():
        means = [statistics.mean(row.get(c, float("nan")) for row in rows) for c in columns]
        succeeded = f"{sum(row['success'] for row in rows)} of {len(rows)}"
        rates = pooled(rows, "lost"), pooled(rows, "edits")
        print(f"{attack:24}{succeeded:>10}", *(f"{mean:9.1f}" for mean in means), *rates)


def plot(records: dict[str, dict], path: Path) -> None:
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    panels = figure.subplots(1, 3, sharex=True, sharey=True)
    for panel, name in zip(panels, TARGETED, strict=False):
        for attack, label in PLOTTED.items():
            curve = records.get(f"{attack}/{name}", {}).get("curve", [])
            best = [min(level for _, level in curve[: i + 1]) for i in range(len(curve))]
            panel.step([step for step, _ in curve], best, where="post", label=label)
        panel.set(xscale="log", xlim=(10, 1000), xlabel="passes", title=name)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("quietest success so far (peak dB)")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("librispeech", type=Path, help="a folder that holds test-clean")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", default="", metavar="PATTERN", help="of jobs, such as peak-50")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    options = parser.parse_args()

    options.out.mkdir(parents=True, exist_ok=True)
    log = options.out / "results.jsonl"
    log.touch()
    records = {r.pop("job"): r for r in map(json.loads, log.read_text().splitlines())}
    for job, work in (speed.jobs(options.quick) | quality.jobs(options.quick)).items():
        if job not in records and re.search(options.only, job):
            print(job, flush=True)
            records[job] = work(options.librispeech)
            with log.open("a") as file:
                print(json.dumps({"job": job} | records[job]), file=file)
    print_table(records)
    plot(records, options.out / "distortion.png")


if __name__ == "__main__":
    main()
