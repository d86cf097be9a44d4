import pytest
import torch

from asradv_core.models.ctc import Emissions, Tokens, collapse, ctc_loss, frames_needed


@pytest.mark.parametrize("blank", [0, 5])
def test_loss_and_gradient_equal_torchs(blank):
    logits = 4 * torch.randn(4, 12, 6, generator=torch.Generator().manual_seed(0))
    logits.requires_grad_()
    frames = torch.tensor([12, 5, 9, 1])
    tokens = Tokens(torch.tensor([[1, 1, 2, 4]] * 4), torch.tensor([4, 4, 0, 1]))
    ours = ctc_loss(Emissions(logits, frames), tokens, blank)
    theirs = torch.nn.functional.ctc_loss(
        logits.log_softmax(-1).transpose(0, 1), tokens.ids, frames, tokens.lengths, blank, "none"
    )
    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad(loss.sum(), logits)[0] for loss in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


def test_greedy_decoding_merges_repeats_before_removing_blanks():
    assert collapse(torch.tensor([[1, 1, 0, 1, 2, 2, 3]]), torch.tensor([6]), 0) == [[1, 1, 2]]
    assert frames_needed([1, 1, 2]) == 4
