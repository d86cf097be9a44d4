import json

import numpy as np
import pytest
import soundfile

from asradv_core import BIM, MinDistortion, Result, RunError, load_audio
from asradv_core.testing import toy_speech


@pytest.mark.parametrize(("bits", "subtype"), [(16, "PCM_16"), (None, "FLOAT")])
def test_a_run_folder_holds_everything_and_opens_after_a_move(toy, speech, tmp_path, bits, subtype):
    result = BIM(bits=bits)(toy, [speech, toy_speech("a cat", 44100)], target="hi", seed=7)
    folder = result.save(tmp_path / "run").rename(tmp_path / "moved")
    run = json.loads((folder / "run.json").read_text())
    assert (run["format_version"], run["seed"], run["conditions"][""]["settings"]["num_iter"]) == (
        2,
        7,
        13,
    )
    assert "torch" in run["versions"]
    lines = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
    required = {"id", "transcript", "success", "snr_db", "peak_db", "passes", "seconds"}
    assert required <= lines[0].keys()
    assert lines[1]["input"]["sample_rate"] == 44100
    assert soundfile.info(folder / lines[0]["audio"]).subtype == subtype
    for old, new in zip(result, Result.load(folder), strict=True):
        assert old.to_record() == new.to_record()
        np.testing.assert_array_equal(old.audio, new.audio)
        np.testing.assert_array_equal(old.clean, new.clean)


def test_no_perturbation_is_stored_as_valid_json(toy, speech, tmp_path):
    MinDistortion(num_iter=3)(toy, speech, target="hello world").save(tmp_path)
    assert json.loads((tmp_path / "results.jsonl").read_text())["snr_db"] is None
    assert Result.load(tmp_path).snr_db == np.inf


def test_nothing_is_overwritten(toy, speech_file, tmp_path):
    result = BIM()(toy, [load_audio(speech_file)] * 2, target=["a", "b"])
    folder = result.save(tmp_path / "run")
    assert [(e.id, e.transcript) for e in Result.load(folder)] == [("hello", "A"), ("hello-2", "B")]
    for used, content in [(folder, "another run"), (tmp_path, "other files")]:
        with pytest.raises(RunError, match=content):
            result.save(used)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(RunError, match="upgrade"):
        Result.load(tmp_path)


def test_one_clips_attributes_need_one_clip(toy, speech):
    with pytest.raises(AttributeError, match=r"result\[i\].success"):
        _ = BIM()(toy, [speech, speech]).success
