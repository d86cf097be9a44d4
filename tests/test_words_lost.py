"""Losing words, on every family of model, and within budgets that hold in time."""

import dataclasses
import math

import numpy as np
import pytest
import torch
from helpers import ALL, Wrapped

from asradv_core import (
    FGSM,
    PGD,
    Audio,
    Function,
    InputError,
    MaxError,
    MinDistortion,
    Mode,
    Result,
    SettingError,
    Study,
    Universal,
    WhiteNoise,
    defended,
    evaluate,
    segmental_snr_db,
    smoothed,
    snr_db,
    transcribe,
    words_lost,
)
from asradv_core.audio.batch import to_batch
from asradv_core.channels.base import Channel
from asradv_core.channels.smoothing import vote
from asradv_core.models.ctc import CTCScores, Emissions
from asradv_core.models.scores import Tokens
from asradv_core.models.use import as_attackable
from asradv_core.tensors import scale_gradient
from asradv_core.testing import ToyAttention, ToyBackend, ToyTransducer, toy_speech

TEXT = "the red fox ran home"
every_family = pytest.mark.parametrize("family", [ToyBackend, ToyAttention, ToyTransducer])


def test_an_insertion_loses_no_word_and_a_swap_loses_one():
    assert words_lost("a b c", "x a y y b z c") == 0
    assert words_lost(["a b c", "d"], ["b a c", ""]) == 0.5


@every_family
def test_by_word_blames_the_wrong_word_alone(family):
    model, batch = as_attackable(family()), to_batch([toy_speech(TEXT), toy_speech("a cat")], "cpu")
    texts = "the red box ran home", "a cat"
    tokens = Tokens.of(list(map(model.vocabulary.spell, texts)), "cpu")
    scores = model.score(*batch, tokens, Mode())
    assert (scores.by_word() > 1).tolist() == [[False, False, True, False, False], [False] * 5]
    assert 0 < scores.by_word(1.0, scores.greedy).max() < 1


def test_a_word_beside_one_of_a_single_letter_stands_firmly():
    vocabulary = ToyBackend().vocabulary
    ids = vocabulary.spell("so i go a a b")
    logits = 20.0 * torch.nn.functional.one_hot(torch.tensor([ids]), 40)
    scores = CTCScores(
        Emissions(logits, torch.tensor([len(ids)])), vocabulary, Tokens.of([ids], "cpu")
    )
    assert scores.by_word(1.0, scores.greedy).max() < 0.01


@every_family
def test_max_error_loses_as_many_words_as_pgd_in_fewer_passes(family):
    clip = toy_speech(TEXT)
    ours, theirs = MaxError(snr_db=46)(family(), clip), PGD(snr_db=46, norm=2)(family(), clip)
    assert ours.words_lost >= max(theirs.words_lost, 0.6)
    assert ours.passes < theirs.passes


@every_family
def test_the_breaking_point_is_tight_and_falls_with_the_share(family, tmp_path):
    clip = toy_speech(TEXT)
    half, whole = (MinDistortion(measure="snr", words_lost=s)(family(), clip) for s in (0.5, 1))
    assert (half.success, half.words_lost >= 0.6, whole.words_lost) == (True, True, 1)
    assert half.snr_db > whole.snr_db - 0.5 > 35
    assert MaxError(snr_db=half.snr_db + 2)(family(), clip).words_lost < 0.5


def test_a_clip_that_is_broken_already_costs_no_pass_and_raises_no_flag(toy):
    attack, clips = MinDistortion(measure="snr", words_lost=0.5), [toy_speech(TEXT)] * 2
    broken, whole = attack(toy, clips, label=["a blue cat ran home", TEXT])
    assert (broken.already_met, broken.passes, broken.warnings) == (True, 0, ())
    assert whole.success
    assert MinDistortion()(toy, clips[0], target=TEXT)[0].passes == 0


def test_a_share_that_was_not_reached_is_a_failure_in_the_table_too(speech, tmp_path):
    clip = toy_speech(TEXT)
    result = MinDistortion(words_lost=1, span=(0, 0.2))(ToyBackend(), clip)
    assert (result.words_lost > 0, result.success) == (True, False)
    assert not Result.load(result.save(tmp_path)).success
    assert Study(tmp_path).cells[0].success.value == 0
    with pytest.raises(SettingError, match="words_lost has no effect"):
        MinDistortion(words_lost=0.5)(ToyBackend(), speech, target="hi")


@pytest.mark.parametrize("kind", [MaxError, FGSM, PGD, WhiteNoise])
def test_local_holds_every_frame_and_uses_it(toy, kind):
    samples = toy_speech(TEXT).samples[:-77] * np.geomspace(1, 0.05, len(toy_speech(TEXT)) - 77)
    samples[3200:4000] = 0
    example = kind(snr_db=20, norm=2, local=True)(toy, Audio(samples, 16000))[0]
    for start in range(0, len(samples), 320):
        clean, audio = (
            clip.samples[start : start + 320] for clip in (example.clean, example.audio)
        )
        assert snr_db(clean, audio) >= 20
    assert 20 <= example.segmental_snr_db < 22
    assert example.success or kind is WhiteNoise


def test_segmental_snr_shows_noise_in_a_pause():
    clean = np.repeat([0.5, 0.005], 320)
    assert segmental_snr_db(clean, clean + 0.005) == pytest.approx((40 + 0) / 2)
    assert segmental_snr_db(clean, clean) == math.inf


@pytest.mark.parametrize("attack", ALL.values(), ids=ALL)
def test_a_span_confines_every_attack(toy, attack):
    clip = toy_speech(TEXT)
    example = dataclasses.replace(attack, span=(0.4, 0.9))(toy, clip)[0]
    changed = np.flatnonzero(example.perturbation.samples)
    assert example.success
    assert 6400 <= changed[0] < changed[-1] < 14400


def test_a_span_on_the_command_line_and_outside_the_clip(cli, toy, speech, speech_file, tmp_path):
    flags = "--model", "toy", "--span", 0.1, 0.3, "--local", "--out", tmp_path / "run"
    assert cli("attack", speech_file, *flags)[0] == 0
    assert not Result.load(tmp_path / "run").perturbation.samples[4800:].any()
    with pytest.raises(InputError, match="lies in the span"):
        FGSM(span=(5, 6))(toy, speech)


@pytest.mark.parametrize(
    ("transcripts", "chosen"),
    [
        (["a x c", "y b c", "a b z"], "a b c"),
        (["a b", "a q b", "a b c", "a q b", "A, Q, b."], "a q b"),
        (["", "", "word"], ""),
        (["今天早", "今大早", "令天早"], "今天早"),
    ],
)
def test_a_vote_on_each_word(transcripts, chosen):
    assert vote(transcripts) == chosen


def test_a_smoothed_model_repeats_its_verdict_and_an_attack_sees_through_it(toy):
    clip, guarded = toy_speech(TEXT), smoothed(toy, snr_db=35, votes=5)
    blind = MinDistortion(measure="snr", words_lost=0.5)(toy, clip)
    assert transcribe(guarded, clip) == [TEXT.upper()]
    assert MaxError(snr_db=30)(guarded, clip).words_lost == 1
    assert "vote on each word of 5" in guarded.decoding
    assert transcribe(guarded, blind.audio) == transcribe(guarded, blind.audio)


def test_each_draw_of_a_step_meets_other_noise(speech):
    heard = []
    model = Wrapped(lambda rows: heard.append(rows) or rows)
    FGSM(draws=3)(smoothed(model, votes=1), speech)
    assert len({rows.detach().numpy().tobytes() for rows in heard if rows.requires_grad}) == 3


def test_a_defence_that_only_hides_its_gradient_is_seen_through_and_flagged(toy, corpus, tmp_path):
    class Hiding(Channel):
        def transform(self, signal, sample_rate, draw):
            return scale_gradient(signal, -1.0)

    def run(channel):
        model, out = defended(toy, channel), tmp_path / type(channel).__name__
        return evaluate(model, corpus, out, attacks=MaxError(num_iter=10), snr_db=35, limit=2)

    hiding, honest = run(Hiding()), run(Function(lambda samples, _: samples))
    assert hiding.curve[0].worst_words_lost.value == honest.curve[0].worst_words_lost.value == 1
    assert "max-error (not adaptive)" in {cell.attack for cell in hiding.cells}
    assert ["hides its gradient" in repr(study) for study in (hiding, honest)] == [True, False]


def test_a_prefix_works_on_other_clips_and_leaves_their_speech_alone(toy, tmp_path):
    *fitting, other = map(toy_speech, ["my cat", "a red fox", "go home", "blue sky"])
    Universal(prefix=0.3, epsilon=0.02, norm=math.inf).fit(toy, fitting).save(tmp_path / "p.npz")
    example = Universal.load(tmp_path / "p.npz")(toy, other)[0]
    assert (example.success, example.clean_transcript) == (True, "BLUE SKY")
    np.testing.assert_array_equal(example.audio.samples[4800:], other.on_grid(16).samples)
    assert 0 < np.abs(example.audio.samples[:4800]).max() <= 0.02
