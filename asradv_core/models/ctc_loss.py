"""CTC's arithmetic: what a path spells, the loss, and its alignment."""

from collections.abc import Sequence
from itertools import groupby, pairwise

import torch
from torch import Tensor
from torch.nn import functional

from asradv_core.host import listed
from asradv_core.models.scores import Tokens, one_hot
from asradv_core.tensors import length_mask, straight_through


def frames_needed(ids: Sequence[int]) -> int:
    """A frame for each token, and a blank between each two that are equal."""
    return len(ids) + sum(a == b for a, b in pairwise(ids))


def collapse(paths: Tensor, lengths: Tensor, blank: int) -> list[list[int]]:
    """Merge each path's repeats, then remove its blanks."""
    return [
        [token for token, _ in groupby(path[:length]) if token != blank]
        for path, length in zip(paths.tolist(), lengths.tolist(), strict=True)
    ]


def ctc_loss(logits: Tensor, lengths: Tensor, tokens: Tokens, blank: int) -> Tensor:
    """Negative log-likelihood of each row's tokens, summed over the utterance."""
    loss, posterior = align(logits, lengths, tokens, blank)
    gradient = logits.detach().softmax(dim=-1) - posterior
    real = length_mask(lengths, logits.shape[1])[..., None]
    surrogate = (logits.clamp(min=-1e4) * gradient).where(real, 0).sum(dim=(1, 2))
    return straight_through(loss, surrogate)


def align(logits: Tensor, lengths: Tensor, tokens: Tokens, blank: int) -> tuple[Tensor, Tensor]:
    """Each row's summed CTC loss, and the posterior of each token at each frame given the text."""
    home = logits.device
    device = home if home.type == "cuda" else torch.device("cpu")
    log_probs = logits.detach().to(device).double().log_softmax(dim=-1).clamp(min=-1e4)
    lengths, tokens = lengths.to(device), Tokens(*(tensor.to(device) for tensor in tokens))
    # torch's own CTC gradient adds in an arbitrary order on CUDA, so a run would not repeat.
    method = from_both_ends if home.type == "cuda" else from_gradient
    loss, posterior = method(log_probs, lengths, tokens, blank)
    return loss.float().to(home), posterior.float().to(home)


def from_gradient(
    log_probs: Tensor, lengths: Tensor, tokens: Tokens, blank: int
) -> tuple[Tensor, Tensor]:
    """torch's gradient of the loss is each probability minus its posterior."""
    with torch.inference_mode(False), torch.enable_grad():
        leaf = log_probs.clone().requires_grad_()
        ids, frames, counts = (tensor.clone() for tensor in (tokens.ids, lengths, tokens.lengths))
        loss = functional.ctc_loss(leaf.transpose(0, 1), ids, frames, counts, blank, "none")
        (gradient,) = torch.autograd.grad(loss.sum(), leaf)
    real = length_mask(lengths, log_probs.shape[1])[..., None]
    return loss.detach(), (log_probs.exp() - gradient).where(real, 0)


def from_both_ends(
    log_probs: Tensor, lengths: Tensor, tokens: Tokens, blank: int
) -> tuple[Tensor, Tensor]:
    """The forward recursion, which is repeatable but only a private operator gives, run twice."""
    (rows, frames, width), counts = log_probs.shape, tokens.lengths
    sizes = listed(lengths), listed(counts)
    ids = tokens.ids[:, : max(sizes[1])]
    loss, forward = torch._ctc_loss(
        torch.cat([log_probs, _reverse(log_probs, lengths, 1)]).transpose(0, 1),
        torch.cat([ids, _reverse(ids, counts, 1)]),
        sizes[0] * 2,
        sizes[1] * 2,
        blank,
    )
    # The recursion's states are the tokens, with a blank before, between and after them.
    states = ids.new_full((rows, 2 * ids.shape[1] + 1), blank)
    states[:, 1::2] = ids
    backward = _reverse(_reverse(forward[rows:], lengths, 1), 2 * counts + 1, 2)
    emitted = log_probs.gather(2, states[:, None].expand(-1, frames, -1))
    real = length_mask(lengths, frames)[..., None]
    real = real & length_mask(2 * counts + 1, states.shape[1])[:, None]
    occupied = (forward[:rows] + backward - emitted + loss[:rows, None, None]).exp().where(real, 0)
    return loss[:rows], occupied @ one_hot(states, width).double()


def _reverse(tensor: Tensor, lengths: Tensor, dim: int) -> Tensor:
    """Reverse the first `lengths` entries of each row along `dim`."""
    index = (lengths[:, None] - 1 - torch.arange(tensor.shape[dim], device=tensor.device)).relu()
    shape = [len(tensor)] + [1] * (tensor.ndim - 1)
    shape[dim] = tensor.shape[dim]
    return tensor.gather(dim, index.view(shape).expand_as(tensor))
