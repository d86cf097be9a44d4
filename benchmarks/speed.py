"""Seconds and memory, beside the peer where it can do the same. Run on a quiet machine."""

import resource
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peer
import torch

import asradv_core as asradv
from asradv_core.audio.batch import to_batch


def best_of(repeats: int, work: Callable[[], Any]) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def speech(folder: Path, seconds: float) -> asradv.Audio:
    clips = [u.load().samples for u in asradv.load_dataset(folder, limit=12)]
    return asradv.Audio(np.concatenate(clips)[: round(seconds * 16000)], 16000)


def wav2vec2_pass(folder: Path) -> dict[str, float]:
    """Seconds for one step on 4 s of audio: the median gap between steps."""
    audio, model, steps = speech(folder, 4), asradv.load_backend(device="cpu"), 16
    found = {}
    for name, attack in (
        ("pgd", asradv.PGD(num_iter=steps)),
        ("ours", asradv.MaxError(num_iter=steps)),
    ):
        clock: list[float] = []
        attack(model, audio, progress=lambda _, clock=clock: clock.append(time.perf_counter()))
        found[name] = float(np.median(np.diff(clock)[8:]))
    attacker = peer.attacker(device="cpu")
    short, long = (best_of(2, lambda n=n: peer.pgd(attacker, audio.samples, n)) for n in (1, 7))
    return found | {"peer": (long - short) / 6}


def quartznet_pass(folder: Path) -> dict[str, float]:
    """Seconds for a forward and backward pass of the 15x5 architecture on 3 s of audio."""
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    from asradv_nemo import NemoBackend
    from small_quartznet import QUARTZNET_15X5, quartznet

    module = quartznet(QUARTZNET_15X5).requires_grad_(False)
    waveforms, lengths = to_batch([speech(folder, 3)], torch.device("cpu"))
    # Real statistics for batch norm; without them the activations would shrink to denormals.
    for layer in module.modules():
        layer.momentum = 1.0
    module(input_signal=waveforms.clone(), input_signal_length=lengths)
    model = NemoBackend(module.eval())
    paths = {"stock": lambda w, n, _: model.emissions(w, n)}
    paths |= {"pgd": model.fast_path("exact"), "ours": model.fast_path("logits")}

    def one_pass(path: Any) -> None:
        logits = path(waveforms.requires_grad_(), lengths, 0.0).logits
        torch.autograd.grad(logits.square().sum(), waveforms)

    return {name: best_of(14, lambda path=path: one_pass(path)) for name, path in paths.items()}


def training_overhead(folder: Path) -> dict[str, float]:
    """Seconds for three steps of `on_batch` under autocast, and for three bare passes."""
    wav2vec2 = asradv.load_backend(device="cpu")
    module = wav2vec2.module.requires_grad_(True)
    waveforms, lengths = to_batch([speech(folder, 1)] * 2, torch.device("cpu"))

    class Batched(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.inner = module

        def forward(self, batch: torch.Tensor, _: torch.Tensor) -> tuple[torch.Tensor, ...]:
            logits = self.inner(batch).logits
            return logits, torch.full((len(batch),), logits.shape[1])

    def bare() -> None:
        for _ in range(3):
            batch = waveforms.clone().requires_grad_()
            torch.autograd.grad(module(batch).logits.float().square().sum(), batch)

    wrapped = asradv.ModuleBackend(Batched(), wav2vec2.vocabulary, 16000, batched=True)
    attack = partial(
        asradv.PGD(num_iter=3).on_batch, waveforms=waveforms, lengths=lengths, label="a"
    )
    with torch.autocast("cpu"):
        found = {"bare": best_of(3, bare)}
        module.train()
        for name, model in (("ModuleBackend", wrapped), ("plugin", wav2vec2)):
            found[name] = best_of(3, partial(attack, model))
    return found


def masking(folder: Path) -> dict[str, float]:
    samples = speech(folder, 6.4).samples
    return {
        "ours": best_of(5, lambda: asradv.masking_threshold(torch.from_numpy(samples), 16000)),
        "peer": best_of(3, lambda: peer.masking_threshold(samples)),
    }


def memory(folder: Path) -> dict[str, float]:
    """Peak GB of a process that attacks 35 s of audio."""
    script = (
        "import sys, speed, asradv_core as a;"
        "a.PGD(num_iter=9)(a.load_backend(device='cpu'), speed.speech(sys.argv[1], 35))"
    )
    subprocess.run(
        [sys.executable, "-c", script, folder.resolve()], cwd=Path(__file__).parent, check=True
    )
    return {"gigabytes": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6}


def start_up(_: Path) -> dict[str, float]:
    def command(argument: str) -> None:
        subprocess.run(
            [sys.executable, "-m", "asradv_core.cli", argument], capture_output=True, check=True
        )

    return {name: best_of(5, lambda name=name: command(name)) for name in ("--help", "plugins")}


def throughput(
    model: Any, attacker: Any, clips: list[asradv.Audio], steps: int = 100
) -> dict[str, float]:
    """Utterances an hour at equal steps. The peer does not batch, so it gets every tenth."""
    attacks = {"pgd": asradv.PGD(num_iter=steps), "ours": asradv.MaxError(num_iter=steps)}
    asradv.MaxError(num_iter=2)(model, clips[:2])
    peer.pgd(attacker, clips[0].samples, 2)
    rates = {n: len(clips) / best_of(1, lambda a=a: a(model, clips)) for n, a in attacks.items()}
    few = sorted(clips, key=len)[5::10]
    rates["peer"] = len(few) / best_of(
        1, lambda: [peer.pgd(attacker, c.samples, steps) for c in few]
    )
    return {name: 3600 * rate for name, rate in rates.items()}


def gpu_throughput(folder: Path) -> dict[str, float]:
    clips = [u.load() for u in asradv.load_dataset(folder, limit=100)]
    return throughput(asradv.load_backend(), peer.attacker(device="cuda"), clips)


def jobs(quick: bool) -> dict[str, Callable[[Path], dict[str, float]]]:
    chosen = [start_up, masking, wav2vec2_pass]
    if not quick:
        chosen += [quartznet_pass, training_overhead, memory] + [
            gpu_throughput
        ] * torch.cuda.is_available()
    return {f"speed/{job.__name__}": job for job in chosen}
