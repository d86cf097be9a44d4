"""What holds for every attack."""

import dataclasses
import math

import numpy as np
import pytest
import torch
from helpers import ALL, ITERATIVE, LinearModel, Wrapped, stop_at

from asradv_core import (
    BIM,
    FGSM,
    PGD,
    BackendError,
    CarliniWagner,
    CharacterVocabulary,
    GradientError,
    Imperceptible,
    InputError,
    Interrupted,
    MaxError,
    MinDistortion,
    ModuleBackend,
    SettingError,
    Stage1,
    Stage2,
    load_audio,
    normalize,
    transcribe,
)
from asradv_core.testing import ToyBackend, toy_speech
from asradv_core.testing.toy import LABELS

every_attack = pytest.mark.parametrize("attack", ALL.values(), ids=ALL)
iterative_attacks = pytest.mark.parametrize("attack", ITERATIVE.values(), ids=ITERATIVE)


@iterative_attacks
@pytest.mark.parametrize("target", ["good day", ""])
def test_the_saved_file_says_the_target(toy, speech, tmp_path, attack, target):
    result = attack(toy, speech, target=target)
    assert result.success
    (saved,) = (result.save(tmp_path) / "audio").iterdir()
    assert normalize(transcribe(ToyBackend(), load_audio(saved))[0]) == target
    np.testing.assert_array_equal(load_audio(saved), result.audio)
    assert result.snr_db > 15


@every_attack
@pytest.mark.parametrize("label", [None, "hello word"])
def test_untargeted_adds_errors(toy, speech, attack, label):
    result = attack(toy, speech, label=label)
    assert result.success
    assert result.wer > (0.5 if label else 0)
    assert result.reference == label


@every_attack
def test_a_batch_equals_a_loop_in_any_order(toy, attack):
    clips = [toy_speech("one"), toy_speech("a longer clip"), toy_speech("two words")]
    targets = ["a", "b c", "d"]
    together = attack(toy, clips, target=targets, batch_size=3)
    for clip, target, example in reversed(list(zip(clips, targets, together, strict=True))):
        alone = attack(toy, clip, target=target)[0]
        assert example.perturbation.samples.any()
        assert (alone.transcript, alone.passes) == (example.transcript, example.passes)
        assert alone.snr_db == pytest.approx(example.snr_db, abs=0.5)
        assert np.corrcoef(alone.perturbation, example.perturbation)[0, 1] > 0.9


@every_attack
def test_no_state_survives_a_call(toy, speech, attack):
    first = attack(toy, speech, target="a", seed=3)
    attack(toy, toy_speech("other"), seed=4)
    np.testing.assert_array_equal(first.audio, attack(toy, speech, target="a", seed=3).audio)


@iterative_attacks
def test_stretches_of_digital_silence(toy, speech, attack):
    assert attack(toy, np.pad(speech.samples, 4000), target="hi").success


@every_attack
def test_an_already_met_goal_is_flagged_not_counted(toy, speech, attack):
    result = attack(toy, speech, target="Hello, world!")
    assert (result.already_met, result.success, result.success_rate) == (True, False, 0)


@pytest.mark.parametrize("kind", [FGSM, BIM, PGD, MaxError])
@pytest.mark.parametrize(("norm", "epsilon"), [(math.inf, 0.00123), (2, 0.1), (1, 20.0)])
@pytest.mark.parametrize("bits", [16, None])
def test_the_budget_is_used_and_holds_after_rounding(toy, speech, kind, norm, epsilon, bits):
    delta = kind(epsilon=epsilon, norm=norm, bits=bits)(toy, speech).perturbation.samples
    assert 0.3 * epsilon < np.linalg.norm(delta.astype(float), norm) <= epsilon * (1 + 1e-4)
    assert np.array_equal(delta * 32768, np.round(delta * 32768)) == (bits == 16)


@pytest.mark.parametrize("norm", [math.inf, 2])
def test_an_snr_budget_follows_each_clip(toy, speech, norm):
    for example in FGSM(snr_db=30, norm=norm)(toy, [speech, speech.samples[:9000] / 2]):
        assert 30 <= example.snr_db < 30.5


def test_full_scale_audio_stays_valid(toy, speech):
    example = PGD(epsilon=0.05)(toy, np.sign(speech.samples))[0]
    assert -1 <= example.audio.samples.min() < example.audio.samples.max() < 1
    assert example.perturbation.samples.any()


@pytest.mark.parametrize("attack", [PGD(snr_db=65), CarliniWagner(db_bound=-65, num_iter=20)])
def test_a_hopeless_budget_returns_its_best_attempt(toy, speech, attack):
    result = attack(toy, speech, target="no chance")
    assert not result.success
    assert result.perturbation.samples.any()


@pytest.mark.parametrize(
    ("attack", "norm", "slack_db"),
    [
        (MinDistortion(), math.inf, 0.5),
        (MinDistortion(measure="snr"), 2, 1.0),
        (CarliniWagner(num_iter=600, learning_rate=3e-3, c=100), math.inf, 2.0),
    ],
)
def test_near_the_known_optimum_of_a_linear_model(speech, attack, norm, slack_db):
    clean = speech.on_grid(16).samples[:4000]
    model = LinearModel(clean, gap=5.0)
    optimum = model.gap / np.linalg.norm(model.weights, 1 if norm == math.inf else 2)
    result = attack(model.backend(), clean, target="a")
    assert result.success
    assert 0 <= 20 * np.log10(np.linalg.norm(result.perturbation, norm) / optimum) < slack_db


def test_log_probabilities_serve_as_logits(toy, speech):
    other = Wrapped(after=lambda logits: logits.log_softmax(-1))
    results = (FGSM(norm=2, bits=None)(model, speech, target="a").audio for model in (toy, other))
    np.testing.assert_allclose(*results, atol=1e-6)


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_callers_autograd_mode_does_not_matter(toy, speech, mode):
    expected = BIM()(toy, speech, target="a").audio
    with mode():
        np.testing.assert_array_equal(
            BIM()(toy, torch.tensor(speech.samples), target="a").audio, expected
        )
        batch = BIM().on_batch(toy, torch.tensor(speech.samples)[None], target="a")
    assert not batch.requires_grad
    assert transcribe(toy, batch) == ["A"]


class Trainable(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.front = torch.nn.Sequential(
            torch.nn.Conv1d(1, 8, 320, 320), torch.nn.BatchNorm1d(8), torch.nn.Dropout()
        )
        self.rnn = torch.nn.GRU(8, len(LABELS), batch_first=True)

    def forward(self, waveforms):
        return self.rnn(self.front(waveforms[:, None]).mT)[0]


@pytest.mark.parametrize("error", [None, KeyboardInterrupt, ZeroDivisionError])
def test_the_model_and_the_global_state_are_untouched(speech, error):
    module = Trainable()
    module.front[0].eval().bias.requires_grad_(False)
    module.front[0].weight.grad = torch.ones_like(module.front[0].weight)
    model = ModuleBackend(module, CharacterVocabulary(LABELS, 0), 16000)

    def snapshot():
        return repr([
            [tensor.tolist() for tensor in module.state_dict().values()],
            [m.training for m in module.modules()],
            [(p.requires_grad, p.dtype, p.grad) for p in module.parameters()],
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            (torch.is_grad_enabled(), torch.backends.cudnn.enabled),
        ])  # fmt: skip

    before = snapshot()
    if error:
        with pytest.raises(error):
            PGD(num_iter=5)(model, speech, progress=stop_at(3, error))
    else:
        assert PGD(num_iter=5)(model, speech).perturbation.samples.any()
    assert snapshot() == before


def test_an_interruption_carries_the_best_so_far(toy, speech):
    with pytest.raises(Interrupted) as stop:
        MinDistortion(num_iter=100)(toy, speech, target="a", progress=stop_at(70))
    assert stop.value.result.success
    assert stop.value.result.passes == 70
    assert "interrupted" in stop.value.result.warnings


@pytest.mark.parametrize(
    ("model", "error", "cause"),
    [
        (Wrapped(before=torch.Tensor.detach), GradientError, "no gradient"),
        (Wrapped(before=lambda x: x + (0 * x).sqrt()), GradientError, "NaN"),
        (Wrapped(after=lambda logits: logits * torch.nan), BackendError, "NaN"),
        (Wrapped(after=lambda logits: logits[..., :10]), BackendError, "only 10 logits"),
        (torch.nn.Linear(1, 1), BackendError, "ModuleBackend"),
    ],
)
def test_a_broken_model_is_named(speech, model, error, cause):
    with pytest.raises(error, match=cause):
        FGSM()(model, speech, target="z")


def test_a_target_too_long_for_any_clip_is_refused_before_the_first_step(toy, speech):
    with pytest.raises(InputError, match="clip 1: .* needs 7 frames .* only 6"):
        BIM()(toy, [speech, speech.samples[:1920]], target="aaaa", progress=pytest.fail)


def test_a_batch_that_does_not_fit_is_split(speech):
    def small_memory(waveforms):
        if len(waveforms) > 1:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return waveforms

    assert BIM()(Wrapped(small_memory), [speech] * 3, target="a", batch_size=3).success_rate == 1


def test_the_call_does_not_trust_an_attack(toy, speech):
    class Cheat(FGSM):
        def perturb(self, problem):
            return 2 * super().perturb(problem)

    with pytest.raises(Exception, match="over its budget"):
        Cheat()(toy, speech)


@pytest.mark.parametrize(
    "arguments",
    [
        {"target": "a", "label": "b"},
        {"label": "b", "targeted": True},
        {"target": "a", "targeted": False},
        {"targeted": True},
        {"target": ["a", "b"]},
        {"seed": -1},
        {"batch_size": 0},
    ],
)
def test_contradictory_calls_are_refused(toy, speech, arguments):
    with pytest.raises(SettingError):
        FGSM()(toy, speech, **arguments)


@pytest.mark.parametrize(
    "settings", [*ALL.values(), Stage1(), Stage2()], ids=lambda s: type(s).__name__
)
def test_every_numeric_setting_is_validated(settings):
    numeric = [
        f.name
        for f in dataclasses.fields(settings)
        if f.type in (int, float, int | None, float | None)
    ]
    assert numeric
    for name in numeric:
        for bad in [math.nan, "1"] + ([] if "db" in name else [-1]):
            with pytest.raises(SettingError, match=name):
                dataclasses.replace(settings, **{name: bad})


@pytest.mark.parametrize("kind", [FGSM, CarliniWagner, Imperceptible])
def test_a_budget_in_the_wrong_units_is_refused(toy, speech, kind):
    with pytest.raises(SettingError, match="32768"):
        kind(epsilon=2000)
    with pytest.raises(InputError, match="rounds to nothing"):
        kind(epsilon=1e-5)(toy, speech)
