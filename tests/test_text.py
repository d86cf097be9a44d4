import math

import jiwer
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asradv_core import (
    BIM,
    CharacterVocabulary,
    InputError,
    SubwordVocabulary,
    cer,
    db_distortion,
    normalize,
    snr_db,
    wer,
)
from asradv_core.testing import ToyBackend
from asradv_core.testing.toy import LABELS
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
