"""Every feature through import and command line, on a small and a large input.

    python benchmarks/features.py LIBRISPEECH MODEL

Schedules are cut to a few steps, so the figures show what each feature adds to its passes. "import"
is a call in a process that has the model loaded; "command" is a whole new process.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from speed import best_of, speech

import asradv_core as asradv

STAGES = {"stage1": asradv.Stage1(num_iter=2), "stage2": asradv.Stage2(num_iter=2)}
ATTACKS = {
    "--attack fgsm": asradv.FGSM(),
    "--attack bim --num-iter 4": asradv.BIM(num_iter=4),
    "--attack pgd --num-iter 4": asradv.PGD(num_iter=4),
    "--attack cw --num-iter 4": asradv.CarliniWagner(num_iter=4),
    "--attack imperceptible --stage1-num-iter 2 --stage2-num-iter 2": asradv.Imperceptible(
        **STAGES
    ),
    "--attack min-distortion --num-iter 4": asradv.MinDistortion(num_iter=4),
    "--attack min-distortion --measure masking --num-iter 4": asradv.MinDistortion(
        num_iter=4, measure="masking"
    ),
    "--num-iter 4": asradv.MaxError(num_iter=4),
    "--num-iter 4 --rooms shoebox --test-draws 1": asradv.MaxError(
        num_iter=4, rooms="shoebox", test_draws=1
    ),
    "--num-iter 4 --channel mp3:64": asradv.MaxError(num_iter=4, channel="mp3:64"),
}


def command(line: str) -> None:
    subprocess.run(
        [sys.executable, "-m", "asradv_core.cli", *line.split()], capture_output=True, check=True
    )


def time_features(spec: str, model: asradv.Backend, folder: Path, seconds: float) -> None:
    def new() -> str:
        return mkdtemp(dir=folder)

    def show(name: str, call, line: str) -> None:
        figures = best_of(1, call), best_of(1, lambda: command(line))
        print(
            f"{seconds:3} s  import {figures[0]:5.1f}  command {figures[1]:5.1f}  {name}",
            flush=True,
        )

    clip, run, quick = folder / "clip.wav", new(), asradv.MaxError(num_iter=2)
    audio = speech(Path(sys.argv[1]), seconds)
    clip.write_bytes(audio.to_wav())
    show("transcribe", lambda: asradv.transcribe(model, audio), f"transcribe {clip} --model {spec}")
    for flags, attack in ATTACKS.items():
        show(
            flags,
            lambda attack=attack: attack(model, audio),
            f"attack {clip} --model {spec} {flags} --out {new()}",
        )
    show(
        "evaluate",
        lambda: asradv.evaluate(model, clip, run, attacks=quick, snr_db=30),
        f"evaluate {clip} --model {spec} --attack max-error --num-iter 2 --snr-db 30 --out {new()}",
    )
    show(
        "transfer",
        lambda: asradv.transfer(model, "whisper:openai/whisper-tiny", clip, new(), attacks=quick),
        f"transfer {clip} --source {spec} --victim whisper:openai/whisper-tiny "
        f"--attack max-error --num-iter 2 --snr-db 35 --out {new()}",
    )
    show("report", lambda: asradv.write_report(run), f"report {run}")


if __name__ == "__main__":
    backend = asradv.load_backend(sys.argv[2])
    with TemporaryDirectory() as scratch:
        for length in (2, 6):
            time_features(sys.argv[2], backend, Path(scratch), length)
