"""A transducer's lattice: the likelihood of its tokens over all paths, and the best path.

A node is a frame and the number of tokens written so far. A move from it writes nothing (a blank)
or the next token, and goes on by some frames. A path ends when it leaves the last frame.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from asradv_core.host import listed, sent
from asradv_core.models.scores import one_hot
from asradv_core.tensors import length_mask

IMPOSSIBLE = -1e5
"""A finite log-probability, because the gradient of a sum over nothing but -inf is NaN."""

# Under this factor the sum over paths is its largest term, to within rounding.
_SHARPNESS = 1e4


def advances(durations: Sequence[int]) -> list[list[int]]:
    """[blank or token][duration]: the frames by which greedy decoding goes on after that choice.

    Without durations (RNN-T) a blank takes one frame and a token none.
    """
    return [[max(d, 1) for d in durations], list(durations)] if durations else [[1], [0]]


def moves(symbols: Tensor, by_duration: Tensor, durations: Sequence[int]) -> Tensor:
    """(rows, frames, n + 1, blank or token, advance): the log-probability of each move.

    `symbols` has those of the blank and the next token, and `by_duration` those of each duration.
    """
    table = torch.tensor(advances(durations), device=symbols.device)
    gives = one_hot(table, int(table.max()) + 1)
    timing = by_duration[..., None, :, None].where(gives, IMPOSSIBLE).logsumexp(dim=-2)
    return (symbols[..., None] + timing).clamp(min=IMPOSSIBLE)


def band(marks: Sequence[Sequence[int]], frames: Tensor, counts: Tensor, width: int) -> Tensor:
    """(nodes, 3): the row, frame and tokens written of the nodes near each row's path.

    `marks` has the frame of each of a row's tokens. A row without them gets all of its nodes.
    """
    found: list[Tensor] = []
    for own, length, count in zip(marks, listed(frames), listed(counts), strict=True):
        ends = ([0, *own], [*own, length]) if own else ([0] * (count + 1), [length] * (count + 1))
        (first, last), frame = torch.tensor(ends), torch.arange(length)[:, None]
        nodes = ((frame >= first - width) & (frame <= last + width)).nonzero()
        found.append(functional.pad(nodes, (1, 0), value=len(found)))
    return sent(torch.cat(found), frames.device)


def log_likelihood(moves: Tensor, frames: Tensor, counts: Tensor) -> Tensor:
    """(rows,): the log of the summed probability of all paths that write `counts` tokens."""
    _, leaving, never = _forward(moves)
    frames, counts = frames.to(leaving.device), counts.to(leaving.device)
    whole = leaving[:, :, torch.arange(len(moves)), counts]
    start = torch.arange(len(whole), device=whole.device)[:, None, None]
    end = start + torch.arange(1, moves.shape[4], device=whole.device)[:, None]
    ends = whole.where((start < frames) & (end >= frames), never)
    return ends.logsumexp(dim=(0, 1)).float().to(moves.device)


def surprisals(moves: Tensor, frames: Tensor) -> Tensor:
    """(rows, n): minus the log-probability that each token is the next, at whichever frame."""
    reached, _, never = _forward(moves)
    written = reached + moves[:, :, :, 1].to(reached.device).double().logsumexp(dim=3)
    is_real = length_mask(frames.to(reached.device), reached.shape[1])[..., None]
    prefixes = written.where(is_real, never).logsumexp(dim=1)[:, :-1]
    return (-functional.pad(prefixes, (1, 0)).diff(dim=1)).float().to(moves.device)


def _forward(moves: Tensor) -> tuple[Tensor, Tensor, float]:
    """The log-probabilities of reaching each node and of going on from it, and one for never.

    They are (rows, frames, n + 1), and (frames, advance - 1, rows, n + 1) by the node arrived at.
    """
    # The scan below subtracts long sums, which needs double precision, and MPS has none.
    moves = (moves.cpu() if moves.is_mps else moves).double()
    rows, length, nodes, _, reach = moves.shape
    # Tokens that take no frame form a chain within a frame, which one cumulative sum resolves.
    chains = functional.pad(moves[:, :, :-1, 1, 0].cumsum(dim=2), (1, 0))
    onward = moves[..., 1:].permute(1, 3, 4, 0, 2)
    never = 10 * min(float(moves.detach().min()), IMPOSSIBLE) * (length + nodes)
    arriving = functional.pad(moves.new_zeros(rows, 1), (0, nodes - 1), value=never)
    reached: list[Tensor] = []
    leaving: list[Tensor] = []
    for chain, (blank, token) in zip(chains.unbind(1), onward.unbind(0), strict=True):
        if leaving:
            earlier = reversed(leaving[-(reach - 1) :])
            arriving = torch.stack([left[i] for i, left in enumerate(earlier)]).logsumexp(dim=0)
        reached.append(here := chain + (arriving - chain).logcumsumexp(dim=1))
        written = functional.pad(here + token, (1, -1), value=never)
        leaving.append(torch.logaddexp(here + blank, written))
    return torch.stack(reached, dim=1), torch.stack(leaving), never


def best_path(moves: Tensor, frames: Tensor, counts: Tensor) -> list[Tensor]:
    """For each row (steps, 4): the frame, tokens written, 1 for a token, and advance of each move.

    The gradient of the likelihood says how much of it goes through each move.
    """
    with torch.inference_mode(False), torch.enable_grad():
        sharp = (moves.detach().cpu().double().clamp(min=-1e3) * _SHARPNESS).requires_grad_()
        total = log_likelihood(sharp, frames.clone(), counts.clone()).sum()
        (used,) = torch.autograd.grad(total, sharp)
    return [(row > 0.5).nonzero().to(moves.device) for row in used]
