"""Each conformance check fails for a backend that is broken in its way."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import Wrapped

from asradv_core import CharacterVocabulary
from asradv_core.tensors import scale_gradient
from asradv_core.testing import (
    CHECKS,
    ToyAttention,
    ToyBackend,
    ToyTransducer,
    assert_conforms,
    check_backend,
)
from asradv_core.testing.toy import LABELS


class SwitchesMode(ToyBackend):
    def emissions(self, waveforms, lengths):
        self.module.eval()
        return super().emissions(waveforms, lengths)


class CountsSamples(ToyBackend):
    def emissions(self, waveforms, lengths):
        return super().emissions(waveforms, lengths)._replace(lengths=lengths)


class NoSpace(ToyBackend):
    def __init__(self):
        super().__init__()
        self.vocabulary = CharacterVocabulary(LABELS.replace(" ", "?"), 0)


class OtherFeatures(ToyBackend):
    def framework_logits(self, audio):
        samples = torch.from_numpy(audio.samples)[None]
        return self.emissions(0.9 * samples, torch.tensor([len(audio)])).logits[0]


class LooseFastPath(ToyBackend):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def fast_path(self, fidelity):
        return lambda waveforms, lengths, _: self.emissions(self.change(waveforms), lengths)


class ClaimsGreedy(ToyTransducer):
    decoding = "greedy decoding"

    def transcribe(self, waveforms, lengths):
        return [f"{text} A" for text in super().transcribe(waveforms, lengths)]


class ForgetsItsState(ToyTransducer):
    def predict(self, ids, state):
        return super().predict(ids, None)


class SeesPadding(ToyAttention):
    def decode(self, encoded, ids):
        return super().decode(encoded, ids) + encoded.states.mean(dim=1, keepdim=True)


class NoEndStep(ToyAttention):
    def decode(self, encoded, ids):
        return super().decode(encoded, ids)[:, 1:]


def half_cut(waveforms):
    return torch.cat([waveforms[:, :7000], waveforms[:, 7000:].detach()], dim=1)


BROKEN = [
    ("untouched", SwitchesMode(), "mode"),
    ("untouched", Wrapped(lambda x: x + 0 * torch.rand(())), "random state"),
    ("shapes", CountsSamples(), "frames"),
    ("shapes", Wrapped(after=lambda logits: logits[0]), "rows, frames, tokens"),
    ("repeatable", Wrapped(lambda x: torch.dropout(x, 0.1, True)), "second run"),
    ("independent", Wrapped(lambda x: 0.1 * x / x.std(dim=1, keepdim=True)), "padded batch"),
    ("gradient", Wrapped(torch.Tensor.detach), "no gradient"),
    ("gradient", Wrapped(lambda x: (x * 128).round() / 128), "zero"),
    ("gradient", Wrapped(lambda x: scale_gradient(x, 2)), "finite differences"),
    ("gradient", Wrapped(half_cut), "finite differences"),
    ("silence", Wrapped(lambda x: x.sign() * x.square().sqrt()), "digital silence"),
    ("text", NoSpace(), "cannot spell"),
    ("framework", OtherFeatures(), "framework's own"),
    ("fast_path", LooseFastPath(lambda x: 0.9 * x), "on the fast path"),
    ("fast_path", LooseFastPath(half_cut), "another gradient"),
    ("verdict", ClaimsGreedy(), "where an attack sees"),
    ("verdict", ForgetsItsState(), "where an attack sees"),
    ("independent", SeesPadding(), "padded batch"),
    ("shapes", NoEndStep(), "must decode ids"),
    ("descends", Wrapped(lambda x: scale_gradient(x, -1)), "loss went"),
]


def test_the_toy_backend_conforms(cli):
    assert_conforms(ToyBackend())
    status, out, _ = cli("check", "toy")
    assert (status, out.count("passed"), out.count("skipped")) == (0, len(CHECKS) - 1, 1)


@pytest.mark.parametrize(("check", "model", "cause"), BROKEN)
def test_a_broken_backend_fails_its_check(check, model, cause):
    (outcome,) = check_backend(model, check)
    assert outcome.status == "failed"
    assert cause in outcome.detail


def test_every_check_has_a_broken_backend():
    assert {check for check, _, _ in BROKEN} == set(CHECKS)
    with pytest.raises(AssertionError, match="gradient: .* silence: "):
        assert_conforms(Wrapped(torch.Tensor.detach))


def test_the_tutorials_plugin_installs_and_passes(tmp_path):
    root = Path(__file__).parents[1]
    example = root / "examples/plugin"
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    subprocess.run([*pip, "--target", tmp_path, example], check=True, capture_output=True)
    script = (
        "import torch, asradv_mine.backend as mine, asradv_core.cli.main as cli;"
        "torch.manual_seed(0); torch.save(mine.network().state_dict(), 'weights.pt');"
        "raise SystemExit(cli.main(['check', 'mine:weights.pt']))"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    run = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stdout.count("passed")) == (0, len(CHECKS) - 1), run.stdout
    tutorial = (root / "docs/writing-a-plugin.md").read_text()
    for file in [example / "pyproject.toml", *example.glob("asradv_mine/*.py")]:
        assert file.read_text() in tutorial
