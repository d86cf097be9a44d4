"""How often a step waits for the device, which can be counted without one."""

import pytest
import torch
from torch import Tensor

from asradv_core import PGD, MaxError, MinDistortion
from asradv_core.audio.batch import to_batch
from asradv_core.testing import toy_speech
from asradv_core.toolkit import listed, sent


class Reads(torch.overrides.TorchFunctionMode):
    count = 0
    kinds = Tensor.tolist, Tensor.item, Tensor.cpu, Tensor.nonzero, Tensor.__bool__, Tensor.__int__

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function in self.kinds
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("kind", "target", "most"), [(PGD, None, 4), (MinDistortion, "hi", 6), (MaxError, None, 6)]
)
def test_a_step_reads_from_the_device_a_few_times_whatever_the_batch(toy, kind, target, most):
    clips, counts = [toy_speech(text) for text in ("a cat", "a dog", "a fox", "a hen")], []
    waveforms, lengths = to_batch(clips, "cpu")
    for steps in (2, 12):
        with Reads() as reads:
            kind(num_iter=steps).on_batch(toy, waveforms, lengths=lengths, target=target)
        counts.append(reads.count)
    assert 0 < counts[1] - counts[0] <= 10 * most


def test_a_sent_list_is_remembered_only_while_the_tensor_is_unchanged():
    lengths = sent([4, 6], torch.device("cpu"))
    with Reads() as reads:
        assert listed(lengths) == [4, 6]
    assert reads.count == 0
    lengths //= 2
    assert listed(lengths) == [2, 3]
    with torch.inference_mode():
        assert listed(sent([1], torch.device("cpu"))) == [1]
