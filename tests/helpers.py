"""Attacks with short schedules, and models with known answers."""

import torch

from asradv_core import (
    BIM,
    FGSM,
    PGD,
    CarliniWagner,
    CharacterVocabulary,
    Imperceptible,
    MaxError,
    MinDistortion,
    ModuleBackend,
    Stage1,
    Stage2,
)
from asradv_core.testing import ToyBackend

ITERATIVE = {
    "bim": BIM(),
    "pgd": PGD(num_iter=20),
    "cw": CarliniWagner(num_iter=60, learning_rate=1e-3),
    "imperceptible": Imperceptible(stage1=Stage1(num_iter=30), stage2=Stage2(num_iter=30)),
    "peak": MinDistortion(num_iter=40),
    "snr": MinDistortion(num_iter=40, measure="snr"),
    "masking": MinDistortion(num_iter=60, measure="masking"),
    "max-error": MaxError(snr_db=30),
}
ALL = {"fgsm": FGSM(), **ITERATIVE}


class Wrapped(ToyBackend):
    """The toy model, with a function before it and one after it."""

    def __init__(self, before=lambda waveforms: waveforms, after=lambda logits: logits):
        super().__init__()
        self.before, self.after = before, after

    def emissions(self, waveforms, lengths):
        emissions = super().emissions(self.before(waveforms), lengths)
        return emissions._replace(logits=self.after(emissions.logits))


def stop_at(step, error=KeyboardInterrupt):
    """A progress callback that raises at its `step`th call."""
    calls = []

    def callback(progress):
        calls.append(progress)
        if len(calls) == step:
            raise error

    return callback


class LinearModel(torch.nn.Module):
    """One frame, which reads "A" once `weights . (x - clean)` exceeds `gap`, and else nothing."""

    def __init__(self, clean, gap):
        super().__init__()
        self.weights = torch.randn(len(clean), generator=torch.Generator().manual_seed(0))
        self.clean, self.gap = torch.as_tensor(clean), gap

    def forward(self, waveforms):
        lead = (waveforms - self.clean) @ self.weights - self.gap
        return torch.stack([torch.zeros_like(lead), lead], dim=-1)[:, None]

    def backend(self):
        return ModuleBackend(self, CharacterVocabulary(["_", "A"], 0), 16000)
