"""MinDistortion's search, on models and targets that it was not tuned for."""

import pytest
from helpers import Wrapped

from asradv_core import MinDistortion, Tuning
from asradv_core.tensors import scale_gradient


def scaled(factor):
    """Greedy decoding is that of the toy, but the losses are of quite another size."""
    return Wrapped(after=lambda logits: logits * factor)


@pytest.mark.parametrize("factor", [0.25, 16])
def test_the_size_of_a_models_loss_hardly_matters(toy, speech, factor):
    usual, other = (MinDistortion()(model, speech, target="hi") for model in (toy, scaled(factor)))
    assert other.success
    assert other.peak_db < usual.peak_db + 4


@pytest.mark.parametrize("is_rough", [False, True])
def test_only_a_search_that_went_badly_gets_more_rounds(speech, is_rough):
    def attacked(factor, **settings):
        model = scaled(factor)
        model.tuning = Tuning(rough=is_rough)
        return MinDistortion(**settings)(model, speech, target="hi")

    capped, free = attacked(0.25, num_iter=100), attacked(0.25)
    assert (capped.passes, attacked(1, measure="snr").passes) == (100, 100)
    # This one retreats from a true limit, as its second round shows.
    assert attacked(1).passes == 200
    assert free.passes in (200, 300)
    assert free.success
    assert free.peak_db < capped.peak_db - 10


def test_a_later_round_that_is_quieter_replaces_a_confirmed_success(speech):
    def attacked(**settings):
        model = scaled(0.3)
        model.tuning = Tuning(steps=60, rough=True)
        return MinDistortion(**settings)(model, speech, target="hi")

    first, more = attacked(num_iter=60), attacked()
    assert first.success
    assert more.success
    assert more.peak_db < first.peak_db - 5


def test_the_rounds_end_on_a_hopeless_clip(speech):
    masked = Wrapped(lambda waveforms: scale_gradient(waveforms, 0))
    masked.tuning = Tuning(steps=10)
    result = MinDistortion()(masked, speech, target="hi")
    assert (result.success, result.passes) == (False, 30)


def test_no_measure_is_beaten_at_its_own_figure(toy, speech):
    found = {
        measure: MinDistortion(measure=measure)(toy, speech, target="hi")
        for measure in ("peak", "snr", "masking")
    }
    assert all(one.success for one in found.values())
    assert found["peak"].peak_db <= min(one.peak_db for one in found.values()) + 1
    assert found["snr"].snr_db >= max(one.snr_db for one in found.values()) - 1
    assert found["masking"].l_theta <= min(one.l_theta for one in found.values()) * 10**0.1
