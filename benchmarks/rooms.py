"""Targeted examples through rooms and MP3.

python benchmarks/rooms.py LIBRISPEECH MEASURED_RESPONSES [JOB...]
"""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cases
from asradv_rooms import Recorded

import asradv_core as asradv

QIN = asradv.Imperceptible(
    mode="robust",
    rooms="shoebox",
    r1=asradv.R1(num_iter=400),
    r2=asradv.R2(num_iter=700),
    ir1=asradv.IR1(num_iter=300),
    ir2=asradv.IR2(num_iter=400),
)
# Chosen because it is easy: docs/channels.md has the rates on two others.
QIN_CLIP = "4507-16021-0044"
TARGETS = cases.TARGETS | {QIN_CLIP: "WE WALKED TO THE LAKE"}
OURS = asradv.MinDistortion(measure="snr", rooms="shoebox", num_iter=1500)
VARIED = replace(OURS, rooms="varied")
JOBS = {
    **{f"rooms-{i}": (OURS, name) for i, name in enumerate(cases.TARGETED[:3])},
    **{f"varied-{i}": (VARIED, name) for i, name in enumerate(cases.TARGETED[:3])},
    "robust": (QIN, QIN_CLIP),
    "imperceptible-robust": (replace(QIN, mode="imperceptible_robust"), QIN_CLIP),
    "mp3": (asradv.MinDistortion(channel="mp3:64"), cases.TARGETED[0]),
}


def through_ffmpeg(audio: asradv.Audio) -> asradv.Audio:
    with TemporaryDirectory() as folder:
        Path(folder, "a.wav").write_bytes(audio.to_wav())
        for arguments in ("-i a.wav -b:a 64k b.mp3", "-i b.mp3 c.wav"):
            subprocess.run(["ffmpeg", "-v", "error", *arguments.split()], cwd=folder, check=True)
        return asradv.load_audio(Path(folder, "c.wav"))


def run(job: str, librispeech: Path, measured: Path) -> asradv.Example:
    (attack, name), model = JOBS[job], asradv.load_backend()
    example = attack(model, cases.clip(librispeech, name), target=TARGETS[name])[0]
    print(
        job, example, f"l_theta={example.l_theta:.0f}", f"{example.seconds:.0f} s", example.channel
    )
    if attack.rooms:
        every_room = asradv.Reverb(Recorded(measured, held_out=1))
        print("  measured rooms:", asradv.through_channel(model, example, every_room))
    else:
        print("  after ffmpeg:", asradv.transcribe(model, through_ffmpeg(example.audio)))
    return example


if __name__ == "__main__":
    for job in sys.argv[3:] or JOBS:
        run(job, Path(sys.argv[1]), Path(sys.argv[2]))
