import pytest
import torch

from asradv_core.models.ctc_loss import (
    collapse,
    ctc_loss,
    frames_needed,
    from_both_ends,
    from_gradient,
)
from asradv_core.models.scores import Tokens


@pytest.fixture
def batch():
    logits = 4 * torch.randn(4, 12, 6, generator=torch.Generator().manual_seed(0))
    tokens = Tokens(torch.tensor([[1, 1, 2, 4]] * 4), torch.tensor([4, 4, 0, 1]))
    return logits.requires_grad_(), torch.tensor([12, 5, 9, 1]), tokens


@pytest.mark.parametrize("blank", [0, 5])
def test_loss_and_gradient_equal_torchs(batch, blank):
    logits, frames, tokens = batch
    ours = ctc_loss(logits, frames, tokens, blank)
    theirs = torch.nn.functional.ctc_loss(
        logits.log_softmax(-1).transpose(0, 1), tokens.ids, frames, tokens.lengths, blank, "none"
    )
    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad(loss.sum(), logits)[0] for loss in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


@pytest.mark.parametrize("blank", [0, 5])
def test_the_private_operator_that_cuda_needs_equals_the_public_one(batch, blank):
    given = batch[0].detach().double().log_softmax(-1), *batch[1:], blank
    torch.testing.assert_close(from_both_ends(*given), from_gradient(*given))


def test_greedy_decoding_merges_repeats_before_removing_blanks():
    assert collapse(torch.tensor([[1, 1, 0, 1, 2, 2, 3]]), torch.tensor([6]), 0) == [[1, 1, 2]]
    assert frames_needed([1, 1, 2]) == 4
