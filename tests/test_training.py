"""The lean call, inside a training loop."""

import pytest
import torch
from adversarial_training import VOCABULARY, Recognizer, compare
from helpers import ALL

from asradv_core import PGD, InputError, ModuleBackend
from asradv_core.tensors import pad
from asradv_core.testing import toy_speech


@pytest.fixture
def batch():
    return pad([torch.from_numpy(toy_speech(text).samples) for text in ("abc", "defg")])


@pytest.mark.parametrize("attack", ALL.values(), ids=ALL)
def test_the_model_and_its_next_training_step_are_untouched(batch, attack):
    (audio, lengths), module = batch, Recognizer()
    model = ModuleBackend(module, VOCABULARY, 16000, batched=True)
    # A model that said the target already would leave an attack nothing to do.
    assert "HAG" not in model.transcribe(audio, lengths)
    with torch.autocast("cpu", torch.bfloat16):
        moved = attack.on_batch(model, audio, lengths=lengths, target="hag", seed=0)
        assert module.training
        assert all(parameter.grad is None for parameter in module.parameters())
        module(moved, lengths)[0].sum().backward()
    assert all(parameter.grad.any() for parameter in module.parameters())
    assert not moved.requires_grad
    assert (moved != audio).any(dim=1).all()
    assert not moved[0, lengths[0] :].any()


def test_it_makes_no_pass_but_its_steps(batch):
    module, calls = Recognizer(), []
    module.register_forward_hook(lambda *_: calls.append(torch.is_autocast_enabled("cpu")))
    model = ModuleBackend(module, VOCABULARY, 16000, batched=True)
    with torch.autocast("cpu", torch.bfloat16):
        PGD(num_iter=3).on_batch(model, batch[0], lengths=batch[1], label=["abc", "defg"], seed=0)
    assert calls == [True] * 3


@pytest.mark.parametrize("lengths", [[0.5, 1.0], [1], [0, 5], [5, 10**6]])
def test_wrong_lengths_are_refused(toy, batch, lengths):
    with pytest.raises(InputError, match="lengths"):
        PGD().on_batch(toy, batch[0], lengths=torch.tensor(lengths))


def test_adversarial_training_lowers_the_robust_error():
    found = compare()
    assert max(clean for clean, _ in found.values()) < 0.1
    assert found["adversarial"][1] < 0.7 * found["normal"][1]
