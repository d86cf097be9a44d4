import pytest
from helpers import ITERATIVE

from asradv_core import BIM, FGSM, MinDistortion, SettingError, load_audio, transcribe
from asradv_core.testing import ToyBackend
from asradv_core.testing.toy import LABELS


@pytest.fixture
def models():
    return [ToyBackend(), ToyBackend(LABELS[::-1].lower(), sample_rate=8000, name="narrow")]


@pytest.mark.parametrize("attack", ITERATIVE.values(), ids=ITERATIVE)
def test_one_file_fools_models_of_other_vocabularies_and_rates(models, speech, tmp_path, attack):
    result = attack(models, speech, target="hi")
    (saved,) = (result.save(tmp_path) / "audio").iterdir()
    assert result.success
    assert [transcribe(model, load_audio(saved)) for model in models] == [["HI"], ["hi"]]
    assert result.transcripts == {"toy": "HI", "narrow": "hi"}


def test_success_needs_every_model(toy, speech):
    deaf = ToyBackend(name="deaf")
    deaf.module.floor[0] = 1e9
    result = BIM()([toy, deaf], speech)
    assert result.wer > 0
    assert (result.transcripts["deaf"], result.success) == ("", False)


def test_passes_count_each_model(models, speech):
    assert FGSM()(models, speech).passes == 2
    assert MinDistortion(num_iter=21)(models, speech).passes == 20
    with pytest.raises(SettingError, match="2 passes"):
        MinDistortion(num_iter=1)(models, speech)
