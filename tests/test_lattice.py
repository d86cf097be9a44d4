"""The transducer's loss, against every path written out and against a library's."""

import math

import pytest
import torch

from asradv_core import CharacterVocabulary, Encoded, Mode, TransducerBackend
from asradv_core.audio.batch import to_batch
from asradv_core.models import lattice, transducer
from asradv_core.models.scores import Tokens
from asradv_core.testing import ToyTransducer, toy_speech

FRAMES, TEXTS = [5, 3, 4], [[1, 2, 1], [2], []]


class Random(TransducerBackend):
    name, sample_rate, vocabulary = "random", 1, CharacterVocabulary("_ab", 0)

    def __init__(self, durations):
        self.durations, width = durations, 3 + len(durations)
        self.states = (2 * torch.randn(3, 5, width)).requires_grad_()
        self.table = torch.randn(3, width)

    def encode(self, waveforms, lengths):
        return Encoded(self.states, torch.tensor(FRAMES))

    def predict(self, ids, state):
        summed = (0 if state is None else state) + self.table[ids].cumsum(dim=1)
        return summed, summed[:, -1:]

    def join(self, states, predicted):
        return 3 * (states + predicted).sin()

    def scores(self, texts=TEXTS):
        return transducer.TransducerScores(self, self.encode(0, 0), Tokens.of(texts, "cpu"))


def every_path(model, row, frame=0, written=0):
    """The probability of each way to write the rest of the row's text."""
    text = TEXTS[row]
    if frame >= FRAMES[row]:
        return [1.0] * (written == len(text))
    predicted = model.predict(torch.tensor([[0, *text[:written]]]), None)[0][0, -1]
    logits = model.join(model.states[row, frame].detach(), predicted)
    timings = list(zip(model.durations, logits[3:].softmax(0), strict=True)) or [(0, 1.0)]
    return [
        float(logits[:3].softmax(0)[token] * chance) * rest
        for token in [0, *text[written : written + 1]]
        for frames, chance in timings
        for rest in every_path(model, row, frame + (frames or token == 0), written + (token != 0))
    ]


every_kind = pytest.mark.parametrize("durations", [(), (0, 1, 2, 4), (1, 3)])


@every_kind
def test_the_loss_sums_every_path(durations):
    model = Random(durations)
    expected = [-math.log(sum(every_path(model, row))) for row in range(3)]
    assert model.scores().nll().tolist() == pytest.approx(expected, rel=1e-5)


def test_rnnt_loss_and_gradient_equal_torchaudios():
    from torchaudio.functional import rnnt_loss

    model, tokens = Random(()), Tokens.of(TEXTS, "cpu")
    predicted, _ = model.predict(torch.nn.functional.pad(tokens.ids, (1, 0)), None)
    logits = model.join(model.states[:, :, None], predicted[:, None])
    sizes = torch.tensor(FRAMES).int(), tokens.lengths.int()
    theirs = rnnt_loss(logits, tokens.ids.int(), *sizes, blank=0, reduction="none")
    ours = model.scores().nll()
    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad(loss.sum(), model.states)[0] for loss in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


@every_kind
def test_a_large_lattice_is_made_in_parts_with_the_same_result(durations, monkeypatch):
    model, found = Random(durations), []
    for most in (10**6, 100):
        monkeypatch.setattr(transducer, "_MOST_LOGITS", most)
        scores = model.scores()
        loss = scores.nll(2.0)
        found.append((loss, torch.autograd.grad(loss.sum(), model.states), scores.margins()))
    torch.testing.assert_close(*found)


@every_kind
@pytest.mark.parametrize("seed", range(5))
def test_margins_are_negative_just_where_greedy_decoding_follows(durations, seed):
    torch.manual_seed(seed)
    model = Random(durations)
    model.most_symbols = 1000
    own = [decoded.ids for decoded in model.scores().greedy]
    for texts in (own, TEXTS):
        scores = model.scores(texts)
        leads = scores.margins(scores.path()).amax(dim=1)
        assert [decoded.ids for decoded in scores.greedy] == own
        assert (leads < -0.01).tolist() == scores.follows().tolist()
        assert (leads <= 0).tolist() == [a == b for a, b in zip(texts, own, strict=True)]


def test_a_guided_transducer_loss_prefers_tokens_that_are_spread_like_the_speech():
    model, batch = ToyTransducer(), to_batch([toy_speech("good day")], "cpu")
    (heard,) = model.hear(*batch)
    scores = model.score(*batch, Tokens.of([heard.ids], "cpu"), Mode())
    crowded = heard._replace(frames=[0, 1])
    assert scores.spread_nll(1.0, [heard], 0.5) == pytest.approx(float(scores.nll()), abs=0.01)
    assert scores.spread_nll(1.0, [crowded], 0.5) > scores.nll() + 10


def test_the_words_of_a_reading_cost_nodes_in_step_with_its_length(monkeypatch):
    model, counts = ToyTransducer(), []
    band = lattice.band
    monkeypatch.setattr(lattice, "band", lambda *a: counts.append(len(n := band(*a))) or n)
    for text in (" ".join(["the red fox"] * times) for times in (3, 12)):
        tokens = Tokens.of([model.vocabulary.spell(text)], "cpu")
        scores = model.score(*to_batch([toy_speech(text)], "cpu"), tokens, Mode())
        assert scores.greedy[0].ids == tokens.tolist()[0]
        near, whole = scores.by_word(1.0, scores.greedy), scores.by_word()
        torch.testing.assert_close(near, whole, atol=1e-3, rtol=0)
    short, long = counts
    assert long < 5 * short
