"""CTC as the core defines it for every model: greedy decoding, the loss and its alignment."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from asradv_core.tensors import length_mask, straight_through
from asradv_core.text.vocabulary import Vocabulary


class Emissions(NamedTuple):
    """A model's output for a padded batch."""

    logits: Tensor
    """(rows, frames, tokens). Log-probabilities serve equally."""
    lengths: Tensor
    """(rows,) frames that are not padding."""
    tolerance: float = 0.0
    """A lead of one logit over another that the stock model might not share; for fast paths."""


class Tokens(NamedTuple):
    """One token sequence a row, padded."""

    ids: Tensor
    lengths: Tensor


def frames_needed(ids: Sequence[int]) -> int:
    """A frame for each token, and a blank between each two that are equal."""
    return len(ids) + sum(a == b for a, b in pairwise(ids))


def collapse(paths: Tensor, lengths: Tensor, blank: int) -> list[list[int]]:
    """Merge each path's repeats, then remove its blanks."""
    return [
        [token for token, _ in groupby(path[:length]) if token != blank]
        for path, length in zip(paths.tolist(), lengths.tolist(), strict=True)
    ]


def greedy_decode(emissions: Emissions, vocabulary: Vocabulary) -> list[str]:
    sequences = collapse(emissions.logits.argmax(dim=-1), emissions.lengths, vocabulary.blank)
    return [vocabulary.decode(ids) for ids in sequences]


def align(logits: Tensor, lengths: Tensor, tokens: Tokens, blank: int) -> tuple[Tensor, Tensor]:
    """Each row's summed CTC loss, and the posterior of each token at each frame given the text.

    torch's own CTC gradient adds in an arbitrary order on CUDA. Its forward recursion is
    repeatable, so that is run from both ends.
    """
    home = logits.device
    device = home if home.type == "cuda" else torch.device("cpu")
    log_probs = logits.detach().to(device).double().log_softmax(dim=-1).clamp(min=-1e4)
    lengths, ids, counts = lengths.to(device), tokens.ids.to(device), tokens.lengths.to(device)
    rows, frames, _ = log_probs.shape
    sizes = lengths.tolist(), counts.tolist()
    ids = ids[:, : max(sizes[1])]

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
    one_hot = states[..., None] == torch.arange(log_probs.shape[2], device=device)
    posterior = occupied @ one_hot.double()
    return loss[:rows].float().to(home), posterior.float().to(home)


def with_gradient(value: Tensor, emissions: Emissions, gradient: Tensor) -> Tensor:
    """One `value` a row, whose gradient with respect to the logits is the given one."""
    real = length_mask(emissions.lengths, gradient.shape[1])[..., None]
    logits = emissions.logits.clamp(min=-1e4)
    return straight_through(value, (logits * gradient.detach()).where(real, 0).sum(dim=(1, 2)))


def ctc_loss(emissions: Emissions, tokens: Tokens, blank: int) -> Tensor:
    """Negative log-likelihood of each row's tokens, summed over the utterance."""
    loss, posterior = align(emissions.logits, emissions.lengths, tokens, blank)
    return with_gradient(loss, emissions, emissions.logits.detach().softmax(dim=-1) - posterior)


def frame_hinge(emissions: Emissions, wanted: Tensor, kappa: float) -> Tensor:
    """(rows, frames): how far the best wanted token is from leading all others by `kappa`."""
    logits = emissions.logits
    best_wanted = logits.masked_fill(~wanted, -torch.inf).amax(dim=-1)
    best_other = logits.masked_fill(wanted, -torch.inf).amax(dim=-1)
    real = length_mask(emissions.lengths, logits.shape[1])
    return (best_other - best_wanted + kappa).relu().where(real, 0)


def _reverse(tensor: Tensor, lengths: Tensor, dim: int) -> Tensor:
    """Reverse the first `lengths` entries of each row along `dim`."""
    index = (lengths[:, None] - 1 - torch.arange(tensor.shape[dim], device=tensor.device)).relu()
    shape = [len(tensor)] + [1] * (tensor.ndim - 1)
    shape[dim] = tensor.shape[dim]
    return tensor.gather(dim, index.view(shape).expand_as(tensor))
