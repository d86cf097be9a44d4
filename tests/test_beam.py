"""Beam search as the judge of a CTC model."""

import math
import pickle
from collections import Counter

import pytest
import torch
from helpers import failures

from asradv_core import (
    CharacterVocabulary,
    InputError,
    MinDistortion,
    ModuleBackend,
    SettingError,
    SubwordVocabulary,
    beam_searched,
    load_backend,
    transcribe,
)
from asradv_core.models.ctc_loss import collapse
from asradv_core.testing import toy_speech


def arpa(path, **chances):
    words = "".join(f"{math.log10(chance)}\t{word}\t0\n" for word, chance in chances.items())
    path.write_text(
        f"\\data\\\nngram 1={len(chances) + 3}\nngram 2=1\n\n\\1-grams:\n-9\t<unk>\t0\n-9\t<s>\t0\n"
        f"-1\t</s>\t0\n{words}\n\\2-grams:\n-1\t<s> </s>\n\n\\end\\\n"
    )
    return path


def searched(vocabulary, **options):
    return beam_searched(ModuleBackend(torch.nn.Identity(), vocabulary, 1), **options)


@pytest.mark.parametrize("seed", range(10))
def test_a_wide_beam_finds_the_likeliest_text(seed):
    logits = torch.randn(5, 3, generator=torch.Generator().manual_seed(seed))
    vocabulary, paths = CharacterVocabulary("a_b", 1), torch.cartesian_prod(*[torch.arange(3)] * 5)
    chances = Counter()
    for path, ids in zip(paths, collapse(paths, torch.full([len(paths)], 5), 1), strict=True):
        chances[vocabulary.decode(ids)] += float(logits.softmax(-1)[range(5), path].prod())
    assert searched(vocabulary, beams=200).search_logits(logits) == chances.most_common(1)[0][0]


def test_a_language_model_mends_a_word_and_ends_one_that_has_no_separator(tmp_path):
    lm = arpa(tmp_path / "words.arpa", hello=0.3, world=0.3, word=0.2, café=0.1)
    model = load_backend(f"toy,beams=20,lm={lm},lm_weight=1")
    assert transcribe(model, [toy_speech("hello worlq"), toy_speech("word")]) == [
        "hello world",
        "word",
    ]
    assert (model.name, "words.arpa (weight 1" in model.decoding) == (
        "toy,beams=20,lm=words.arpa",
        True,
    )
    assert transcribe(pickle.loads(pickle.dumps(model)), toy_speech("word")) == ["word"]
    assert [outcome.check for outcome in failures(model)] == ["framework"]


def test_a_language_model_over_subwords(tmp_path):
    pieces = ["▁a", "▁b", "c", "▁"]
    spelling = {"a": [0], "ac": [0, 2], "b": [1]}
    vocabulary = SubwordVocabulary(
        pieces, 4, spelling.get, lambda ids: "".join(pieces[i] for i in ids).replace("▁", " ")
    )
    logits = 20.0 * torch.eye(5)[[0, 4, 2, 1, 4]]
    logits[2, 4] = 21
    for chance, text in ((0.5, "ac b"), (1e-4, "a b")):
        model = searched(vocabulary, lm=arpa(tmp_path / "words.arpa", a=0.01, ac=chance, b=0.1))
        assert model.search_logits(logits) == text


@pytest.mark.parametrize("with_lm", [False, True])
def test_every_success_holds_under_the_beam(toy, tmp_path, with_lm):
    lm = arpa(tmp_path / "words.arpa", go=0.4, on=0.4, no=1e-4, one=1e-4) if with_lm else None
    model, clips = beam_searched(toy, 50, lm), [toy_speech("go on", seed=n) for n in range(4)]
    attack = MinDistortion(measure="snr", num_iter=60)
    result = attack(model, clips, target="no one")
    assert [text.lower() for text in transcribe(model, [e.audio for e in result])] == ["no one"] * 4
    assert result.success_rate == 1
    if with_lm:
        plain = [example.audio for example in attack(toy, clips, target="no one")]
        assert transcribe(model, plain) != ["no one"] * 4


def test_what_cannot_work_is_refused(toy, speech, tmp_path):
    lm = arpa(tmp_path / "words.arpa", hello=0.5)
    with pytest.raises(InputError, match="no word 'day'"):
        MinDistortion()(beam_searched(toy, lm=lm), speech, target="hello day")
    (tmp_path / "cut.arpa").write_text(lm.read_text()[:-30])
    (tmp_path / "text.arpa").write_text("hello")
    for name in ("absent", "cut", "text"):
        with pytest.raises(InputError, match="give an ARPA file"):
            load_backend("toy", lm=tmp_path / f"{name}.arpa")
    for spec in ("toy,beams=0", "toy,beams=5,lm_weight=1", "toy,family=attention,beams=5"):
        with pytest.raises(SettingError):
            load_backend(spec)
