"""Attacks through channels, rooms and defences."""

import dataclasses
import weakref
from itertools import pairwise

import numpy as np
import pytest
import scipy.signal
import torch
from helpers import ALL, Echoes, Wrapped
from mp3_defence import compare

from asradv_core import (
    BIM,
    FGSM,
    IR1,
    IR2,
    PGD,
    R1,
    R2,
    Function,
    Imperceptible,
    MaxError,
    MinDistortion,
    Noise,
    Result,
    SettingError,
    defended,
    through_channel,
    transcribe,
)
from asradv_core.models.contracts import Mode
from asradv_core.models.scores import Tokens
from asradv_core.optim.objective import Objective
from asradv_core.testing import toy_speech

UNIT = 1 / 32768


@pytest.mark.parametrize("attack", ALL.values(), ids=ALL)
def test_every_attack_works_through_rooms_and_a_channel(toy, speech, attack):
    rooms = Echoes()
    result = dataclasses.replace(attack, rooms=rooms, channel="gain:1", test_draws=10)(toy, speech)
    assert result.channel.draws == 10
    assert result.channel_success_rate == result.channel.rate >= 0.7
    assert {side for side, _ in rooms.asked} == {"attack", "judge"}


def test_knowing_the_channel_makes_an_example_survive_it(toy, speech, tmp_path):
    plain = MinDistortion(measure="snr")(toy, speech, target="hi")
    robust = MinDistortion(measure="snr", channel="noise:35", num_iter=300)(
        toy, speech, target="hi"
    )
    assert plain.channel is None
    assert through_channel(toy, plain[0], "noise:35").rate < 0.3
    low, high = robust.channel.interval
    assert 0.8 < low <= robust.channel.rate <= high
    assert robust.snr_db > 30
    assert Result.load(robust.save(tmp_path)).channel == robust.channel


def test_an_error_that_the_channel_makes_anyway_is_no_success(toy, speech):
    result = FGSM(snr_db=100, bits=None, channel="noise:15", test_draws=20)(toy, speech)
    assert result.channel.wer > 0.5
    assert result.channel.rate < 0.2
    # The attack does not rest on such an error either.
    beep = np.pad(0.003 * np.sin(np.arange(320) * np.pi / 8), (0, len(speech) - 320))
    hum = Function(lambda samples, rate: samples + beep)
    assert transcribe(toy, hum(speech)) == ["EHELLO WORLD"]
    assert MinDistortion(channel=hum)(toy, speech).channel.rate == 1


def test_draws_count_as_passes_and_hold_one_graph_at_a_time(speech):
    alive, most = weakref.WeakSet(), []

    def watch(waveforms):
        alive.add(waveforms)
        most.append(len(alive))
        return waveforms

    assert (
        BIM(channel="noise:40", draws=8, num_iter=2, test_draws=0)(Wrapped(watch), speech).passes
        == 16
    )
    assert max(most) <= 2
    assert MaxError(channel="noise:40", draws=8, num_iter=20)(Wrapped(), speech).passes == 16


def test_draws_do_not_depend_on_the_batch(toy, speech):
    attack = PGD(num_iter=3, norm=2, rooms=Echoes(), channel="noise:30", test_draws=5)
    alone, together = (
        attack(toy, speech)[0],
        attack(toy, [toy_speech("a"), speech], batch_size=2)[1],
    )
    np.testing.assert_allclose(alone.audio, together.audio, atol=1.1 * UNIT)


def test_mp3_stops_the_plain_attack_and_not_the_adaptive_one(toy, speech):
    heard = compare(toy, speech, "hi", kbps=8)
    assert heard["adaptive"] == "HI" != heard["plain"]


def test_a_defence_of_your_own_needs_no_gradient(toy, speech):
    guarded = defended(toy, Function(lambda samples, rate: scipy.signal.medfilt(samples, 3)))
    result = MinDistortion()(guarded, speech, target="hi")
    assert transcribe(guarded, result.audio) == ["HI"]
    assert result.manifest["models"]["toy behind a custom filter"]["defence"]["type"] == "Function"


def test_a_random_defence_is_judged_on_a_draw_that_the_attack_never_saw(toy, speech):
    guarded, batch = (
        defended(toy, Noise(35)),
        (torch.tensor(speech.samples)[None], torch.tensor([len(speech)])),
    )
    assert torch.equal(guarded.emissions(*batch).logits, guarded.emissions(*batch).logits)
    judged, attacked = (
        guarded.score(*batch, Tokens.of([[]], "cpu"), Mode(fidelity)).logits()[0]
        for fidelity in (None, "exact")
    )
    assert torch.equal(judged, guarded.emissions(*batch).logits[0])
    assert not torch.equal(judged, attacked)
    example = MinDistortion(num_iter=300)(guarded, speech, target="hi")[0]
    assert through_channel(toy, example, Noise(35)).rate > 0.8


def robust(mode, **stages):
    short = {"r1": R1(num_iter=100), "r2": R2(num_iter=60)}
    if mode == "imperceptible_robust":
        short |= {"ir1": IR1(num_iter=200), "ir2": IR2(num_iter=200)}
    return Imperceptible(mode=mode, rooms=Echoes(), test_draws=20, **short | stages)


@pytest.mark.parametrize("target", ["hi", None])
def test_both_room_modes_survive_and_the_second_is_less_audible(toy, speech, target):
    loud, quiet = (
        robust(mode)(toy, speech, target=target) for mode in ("robust", "imperceptible_robust")
    )
    assert (loud.passes, quiet.passes) == (160, 560)
    assert min(loud.channel.rate, quiet.channel.rate) >= 0.5
    assert quiet.l_theta < loud.l_theta


def test_the_room_stages_follow_their_rules(toy, speech, history):
    robust("imperceptible_robust")(toy, speech, target="hi")
    r1, r2, ir1, ir2 = history[:101], history[101:162], history[162:363], history[363:]
    assert (r1[1].delta - r1[0].delta).abs().max() == 50 * UNIT
    for number, (now, then) in enumerate(pairwise(r1)):
        due = number and number % 10 == 0 and now.met
        assert then.bound == pytest.approx(
            0.8 * min(now.bound, now.float_peak) if due else now.bound
        )

    reached = min(float(step.delta.abs().max()) for step in r1 if step.met)
    assert [step.bound for step in r2] == pytest.approx([reached + 300 * UNIT] * 61)
    assert (r2[1].delta - r2[0].delta).abs().max() == 5 * UNIT
    assert torch.equal(ir1[0].delta, [step for step in r2 if step.met][-1].delta)

    for steps, first, up, down in ((ir1, 0.01, 2, 0.5), (ir2, 5e-5, 1.2, 0.8)):
        assert steps[0].weight == pytest.approx(first)
        assert any(step.met for step in steps)
        for number, (now, then) in enumerate(pairwise(steps)):
            assert not now.met or number % 10 == 0
            factor = up if now.met else down if number and number % 50 == 0 else 1
            assert then.weight == pytest.approx(now.weight * factor)


@pytest.mark.parametrize(
    ("good_rooms", "expected"), [(3, "..."), (4, ".x."), (8, ".xx"), (9, ".xx"), (10, "xxx")]
)
def test_the_stages_need_10_4_and_8_of_10_rooms(
    toy, speech, history, monkeypatch, good_rooms, expected
):
    poll, passes, answers = Objective._poll, Objective._passes, []

    def scripted_poll(objective, state, quorum):
        answers[:] = [room < good_rooms for room in range(10)]
        met = poll(objective, state, quorum)
        answers.clear()
        return met

    def scripted_passes(objective, *arguments):
        probe = passes(objective, *arguments)
        if answers:
            probe.met = torch.tensor([answers.pop()])
        return probe

    monkeypatch.setattr(Objective, "_poll", scripted_poll)
    monkeypatch.setattr(Objective, "_passes", scripted_passes)
    stages = {
        name: kind(num_iter=1)
        for name, kind in (("r1", R1), ("r2", R2), ("ir1", IR1), ("ir2", IR2))
    }
    robust("imperceptible_robust", **stages)(toy, speech, target="hi")
    assert "".join(".x"[step.met] for step in history[3::2]) == expected


def test_the_papers_schedules_are_the_defaults():
    stages = R1(), R2(), IR1(), IR2()
    assert [(s.num_iter, s.learning_rate / UNIT) for s in stages] == [
        (2000, 50),
        (4000, 5),
        (4000, 1),
        (6000, 1.5),
    ]


@pytest.mark.parametrize("mode", ["robust", "imperceptible_robust"])
def test_a_room_mode_needs_rooms(mode):
    with pytest.raises(SettingError, match="needs rooms"):
        Imperceptible(mode=mode)


def test_the_command_takes_channels_and_defences(cli, speech_file, tmp_path):
    flags = "--model toy --target hi --channel gain:2 --channel noise:45 --defence resample"
    status, out, _ = cli("attack", speech_file, "--out", tmp_path / "run", *flags.split())
    assert status == 0
    assert "success when dry" in out
    assert "of 100 unseen draws" in out
