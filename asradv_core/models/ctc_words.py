"""CTC's loss word by word, each in a window of its own. The cost grows only with the length."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from asradv_core.host import listed, sent
from asradv_core.models.ctc_loss import align, ctc_loss
from asradv_core.models.scores import Reading, Tokens, kin_of, one_hot
from asradv_core.tensors import pad
from asradv_core.text.vocabulary import NO_WORD, Vocabulary

# In frames: how far a word's edge may move, and how much of a pause still belongs to the word.
_SHIFT, _PAUSE = 2, 25


class _Window(NamedTuple):
    row: int
    start: int
    stop: int
    first: int
    last: int
    """Where its first and its last token begin."""
    is_opened: bool
    is_closed: bool
    """Whether that token itself parts it from whatever lies beyond."""


def word_losses(
    logits: Tensor, lengths: Tensor, readings: Sequence[Reading], vocabulary: Vocabulary
) -> Tensor:
    """(rows, words). Beside a word, a token that would leave it whole counts as a blank."""
    words = [list(vocabulary.words_in(reading.ids)) for reading in readings]
    found = [
        _window(row, reading, places, length, vocabulary)
        for row, (reading, length) in enumerate(zip(readings, listed(lengths), strict=True))
        for places in words[row]
    ]
    if not found:
        return logits[:, :0, 0]
    windows, spelt = zip(*found, strict=True)
    row, start, stop, first, last, is_opened, is_closed = sent(windows, logits.device).T[..., None]
    sizes = [window.stop - window.start for window in windows]
    frames = start + torch.arange(max(sizes), device=logits.device)

    kin = kin_of(vocabulary, logits)
    chance = logits.softmax(dim=-1)
    if kin is None:
        kin, blank = torch.arange(logits.shape[2], device=logits.device), vocabulary.blank
    else:
        # Tokens that differ in case become one, and punctuation joins the blank.
        kin, blank = kin.where(kin != kin[vocabulary.blank], NO_WORD), NO_WORD
        chance = chance.new_zeros(*chance.shape[:2], int(kin.max()) + 1).index_add(2, kin, chance)
    width = chance.shape[2]
    ids, counts = Tokens.of(spelt, logits.device)
    ids, chance = kin[ids], chance[row, frames.minimum(stop - 1)]

    def among(tokens: Sequence[int]) -> Tensor:
        known = kin[sent([token for token in tokens if token < len(kin)], kin.device, torch.long)]
        return torch.zeros(width, dtype=torch.bool, device=kin.device).index_fill(0, known, True)

    edges = ids[:, 0], ids.gather(1, counts[:, None] - 1)[:, 0]
    before = (among(vocabulary.separators) | is_opened.bool()) & ~one_hot(edges[0], width)
    after = (among(vocabulary.word_starts) | is_closed.bool()) & ~one_hot(edges[1], width)
    harmless = (frames < first)[..., None] & before[:, None]
    harmless |= (frames > last)[..., None] & after[:, None]
    moved = (chance * harmless).sum(dim=2, keepdim=True) * among([vocabulary.blank])
    merged = (chance * ~harmless + moved).clamp(min=1e-30).log()
    losses = ctc_loss(merged, sent(sizes, logits.device), Tokens(ids, counts), blank)
    return pad(list(losses.split(list(map(len, words)))))[0]


def _window(
    row: int, reading: Reading, word: range, length: int, vocabulary: Vocabulary
) -> tuple[_Window, Sequence[int]]:
    """With the word's tokens, and the separators that stand near it."""
    ids, frames = reading.ids, reading.frames

    def is_near(place: int, own: int) -> bool:
        is_separator = 0 <= place < len(ids) and ids[place] in vocabulary.separators
        return is_separator and abs(frames[place] - frames[own]) <= _PAUSE

    head = word[0] - is_near(word[0] - 1, word[0])
    tail = word[-1] + is_near(word[-1] + 1, word[-1])
    is_opened, is_closed = vocabulary.begins_a_word(ids[head]), tail > word[-1]
    first, last = frames[head], frames[tail]
    start = first - (_SHIFT if is_opened else _PAUSE)
    stop = last + 1 + (_SHIFT if is_closed else _PAUSE)
    if head and not is_opened:
        start = max(start, min(frames[head - 1] + _SHIFT, first))
    if tail + 1 < len(ids) and not is_closed:
        stop = min(stop, frames[tail + 1])
    # A token like one at the edge, as beyond a word of one letter, would read as a second of it.
    for place in range(max(head - 2, 0), head):
        if ids[place] == ids[head]:
            start = max(start, frames[place + 1])
    for place in range(tail + 1, min(tail + 3, len(ids))):
        if ids[place] == ids[tail]:
            stop = min(stop, frames[place])
    window = _Window(row, max(start, 0), min(stop, length), first, last, is_opened, is_closed)
    return window, ids[head : tail + 1]


def beginnings(path: Sequence[int], blank: int) -> list[int]:
    """The frame at which each token of a path begins."""
    return [t for t, token in enumerate(path) if token != blank and (not t or path[t - 1] != token)]


def aligned(logits: Tensor, lengths: Tensor, tokens: Tokens, blank: int) -> list[list[int]]:
    """The same for the likeliest way to the tokens."""
    # With a label for each place in the text, the posterior says where each place is.
    columns = torch.cat([torch.full_like(tokens.lengths, blank)[:, None], tokens.ids], dim=1)
    table = logits.detach().gather(2, columns[:, None].expand(-1, logits.shape[1], -1))
    places = torch.arange(1, columns.shape[1], device=logits.device).expand_as(tokens.ids)
    _, posterior = align(table, lengths, Tokens(places, tokens.lengths), 0)
    # Where half of a place's weight has passed, which rises from each place to the next.
    begun = posterior[..., 1:].cumsum(dim=1)
    middles = (begun < begun[:, -1:] / 2).sum(dim=1)
    steps = places - 1
    frames = ((middles - steps).cummax(dim=1).values + steps).tolist()
    return [
        [min(frame, length - count + place) for place, frame in enumerate(row[:count])]
        for row, count, length in zip(
            frames, tokens.lengths.tolist(), lengths.tolist(), strict=True
        )
    ]
