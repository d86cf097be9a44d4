import math

import numpy as np
import pytest

from asradv_core import (
    InputError,
    RunError,
    SettingError,
    Study,
    Universal,
    WhiteNoise,
    evaluate,
    load_dataset,
    split_speakers,
)
from asradv_core.testing import toy_speech

FITTING = [toy_speech(text, seed=i) for i, text in enumerate(["one cat", "two dogs", "a red hen"])]
UNSEEN = [toy_speech(text, seed=9) for text in ("quiz time", "a very long example clip")]


@pytest.mark.parametrize("budget", [{"snr_db": 40}, {"epsilon": 0.002, "norm": math.inf}])
def test_it_harms_unseen_clips_more_than_noise_and_survives_saving(toy, tmp_path, budget):
    fitted = Universal(**budget).fit(toy, FITTING)
    result = fitted(toy, UNSEEN)
    assert result.wer > 1 > WhiteNoise(snr_db=result[0].snr_db)(toy, UNSEEN).wer
    short, long = (example.perturbation.samples for example in result)
    assert np.corrcoef(short, long[: len(short)])[0, 1] > 0.999
    fitted.save(tmp_path / "u.npz")
    np.testing.assert_array_equal(
        Universal.load(tmp_path / "u.npz")(toy, UNSEEN)[1].audio, result[1].audio
    )
    with pytest.raises(RunError, match="exists"):
        fitted.save(tmp_path / "u.npz")


@pytest.mark.parametrize("target", ["", "go"])
def test_it_can_aim_at_silence_or_a_phrase(toy, target):
    fitted = Universal(snr_db=25, num_iter=60).fit(toy, FITTING, target=target)
    assert fitted(toy, toy_speech("quiz", seed=9), target=target).success


def test_the_command_judges_on_other_speakers(cli, corpus, tmp_path):
    command = "attack", corpus, "--model", "toy", "--attack", "universal", "--out"
    assert cli(*command, tmp_path / "run")[0] == cli(*command, tmp_path / "run")[0] == 0
    fitting, judged = split_speakers(load_dataset(corpus))
    assert not {u.speaker for u in fitting} & {u.speaker for u in judged}
    held_out = Study(tmp_path / "run").result()
    assert ([e.id for e in held_out], held_out.success_rate) == ([u.id for u in judged], 1)

    assert cli(*command, tmp_path / "all", "--perturbation", tmp_path / "run/universal.npz")[0] == 0
    assert Study(tmp_path / "all").cells[0].utterances == 6


def test_misuse_is_refused(toy, speech, speech_file, corpus, tmp_path):
    with pytest.raises(SettingError, match="not been fitted"):
        Universal()(toy, speech)
    with pytest.raises(SettingError, match="not been fitted"):
        evaluate(toy, corpus, tmp_path / "run", attacks=Universal())
    with pytest.raises(InputError, match="not a saved universal"):
        Universal.load(speech_file)
    with pytest.raises(InputError, match="at least two"):
        split_speakers(load_dataset(speech_file))
