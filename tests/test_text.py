import math

import jiwer
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from asradv_core import (
    BIM,
    CharacterVocabulary,
    Emissions,
    InputError,
    SubwordVocabulary,
    cer,
    db_distortion,
    normalize,
    snr_db,
    wer,
)
from asradv_core.models.ctc import CTCScores
from asradv_core.models.scores import Tokens
from asradv_core.testing import ToyBackend
from asradv_core.testing.toy import LABELS
from asradv_core.text.casing import as_written
from asradv_core.text.goals import Goal


def test_normalize():
    assert normalize("  Hello,  WORLD! It\u2019s cafe\u0301-time ") == "hello world it's café time"


@pytest.mark.parametrize("labels", [LABELS, LABELS.lower(), LABELS[::-1]])
def test_a_target_follows_the_vocabulary_and_double_letters_survive(speech, labels):
    example = BIM()(ToyBackend(labels), speech, target="Bob\u2019s  Bell!")[0]
    assert example.success
    assert example.target == ("bob's bell" if labels.islower() else "BOB'S BELL")


@pytest.mark.parametrize(
    ("text", "named"), [("room 101", "'0', '1'"), ("é", "'é'"), ("a & b", "'&'")]
)
def test_what_a_model_cannot_spell_is_named(toy, speech, text, named):
    with pytest.raises(InputError, match=named):
        BIM()(toy, speech, target=text)


def test_punctuation_alone_is_not_taken_for_silence(toy, speech):
    with pytest.raises(InputError, match="no words"):
        BIM()(toy, speech, target="?!")


def test_blank_may_follow_the_labels():
    vocabulary = CharacterVocabulary([" ", "a", "b"], blank=3)
    assert vocabulary.encode("A b") == [1, 0, 2]
    assert vocabulary.silence == (3, 0)


def test_two_subword_spellings_of_a_word_both_succeed():
    pieces = ["<unk>", "▁he", "llo", "▁hello", "▁"]
    vocabulary = SubwordVocabulary(
        pieces,
        5,
        lambda text: [3] if text == "hello" else [0],
        lambda ids: "".join(pieces[i] for i in ids).replace("▁", " "),
    )
    assert vocabulary.encode("Hello!") == [3]
    assert Goal(True, "Hello!").is_met(vocabulary.decode([1, 2]), clean="")
    with pytest.raises(InputError, match="'x'"):
        vocabulary.encode("x")


def test_case_and_clean_errors_are_no_success():
    assert not Goal(False, None).is_met("Hello.", clean="HELLO")
    goal = Goal(False, "the cat sat")
    assert not goal.is_met("the bat sat", clean="the hat sat")
    assert goal.is_met("the bat sit", clean="the hat sat")


sentences = st.lists(st.sampled_from(["a", "bb", "cat"]), min_size=1, max_size=8).map(" ".join)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=4))
def test_corpus_rates_agree_with_jiwer(pairs):
    references, heard = map(list, zip(*pairs, strict=True))
    assert wer(references, heard) == pytest.approx(jiwer.wer(references, heard))
    assert cer(references, heard) == pytest.approx(jiwer.cer(references, heard))


def test_an_empty_reference_is_defined():
    assert (wer("", ""), wer("", "two words")) == (0, 2)


def test_the_two_distortion_figures_differ():
    clean, delta = np.full(100, 0.5), np.eye(100)[0] * 0.05
    assert snr_db(clean, clean + delta) == pytest.approx(40)
    assert db_distortion(clean, clean + delta) == pytest.approx(-20)
    assert snr_db(clean, clean) == math.inf
    with pytest.raises(InputError, match="NaN"):
        snr_db(clean, clean * np.nan)


@pytest.mark.parametrize(
    ("text", "like", "written"),
    [
        ("THE RIVER IS COLD", "Hello there.", "The river is cold."),
        ("then i'm off", "", "Then I'm off."),
        ("We met in Paris!", "Hello there.", "We met in Paris!"),
        ("MISTER LEE IS HERE NOW", "Mr. Lee is here, now?", "Mister Lee is here, now?"),
        ("is it so", "Is it so", "Is it so"),
        ("go home", "no capitals here", "go home"),
        ("", "Hello.", ""),
    ],
)
def test_a_text_is_written_as_a_cased_model_would(text, like, written):
    assert as_written(text, like) == written


def test_only_a_cased_vocabulary_has_a_style_and_kin():
    cased = CharacterVocabulary("_ ab.,AB", 0)
    assert cased.decode(cased.spell("ab ba")) == "Ab ba."
    assert cased.kin[2] == cased.kin[6] != cased.kin[3]
    assert cased.kin[4] == cased.kin[5] != cased.kin[1]
    upper = CharacterVocabulary(["<pad>", "<unk>", "|", "A", "B"], 0)
    assert (upper.decode(upper.spell("Ab.")), upper.kin) == ("AB", None)


def test_on_a_cased_ctc_model_form_costs_nothing_when_only_words_count():
    vocabulary = CharacterVocabulary("_ ab.,AB", 0)
    emissions = Emissions(20.0 * torch.eye(8)[None, [6, 3, 5, 0]], torch.tensor([4]))
    for text, is_free in (("aB.", True), ("ba", False)):
        scores = CTCScores(emissions, vocabulary, Tokens.of([vocabulary._spell(text)], "cpu"))
        assert (bool(scores.nll(words_only=True) < 0.01), bool(scores.nll() > 10)) == (
            is_free,
            True,
        )
