import numpy as np
import pytest

from asradv_core import FGSM, BackendError, load_audio, load_backend, normalize, transcribe
from asradv_core.testing import check_backend


@pytest.fixture(scope="module")
def whisper():
    return load_backend("whisper:openai/whisper-tiny", device="cpu")


def test_a_clip_over_30_s_is_heard_to_its_end_beside_a_short_one(whisper, clips):
    kettle, letter = (load_audio(clips / f"{name}.flac").samples for name in ("kettle", "letter"))
    long = np.concatenate([kettle, np.zeros(29 * 16000, np.float32), letter])
    heard = list(map(normalize, transcribe(whisper, [long, kettle])))
    assert heard[0].endswith("letter home")
    assert heard[1] == "please put the kettle on"


def test_it_passes_the_checks_that_apply(whisper, clips):
    outcomes = check_backend(whisper, audio=load_audio(clips / "kettle.flac"))
    assert [o.status for o in outcomes] == ["passed"] * 4 + ["skipped"] * 7


def test_attacking_it_is_refused(whisper, speech):
    with pytest.raises(BackendError, match="only transcribes.*asradv transfer"):
        FGSM()(whisper, speech)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [("facebook/wav2vec2-base-960h", "Whisper checkpoint"), ("x,language=xx", "no language")],
)
def test_a_wrong_spec_is_refused(spec, cause):
    with pytest.raises(BackendError, match=cause):
        load_backend(f"whisper:{spec}")
