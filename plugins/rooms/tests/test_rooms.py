import csv

import numpy as np
import pyroomacoustics
import pytest
from asradv_rooms import Recorded, Shoebox, Varied

from asradv_core import FGSM, Audio, MinDistortion, Result, SettingError


def write(path, samples=(1.0, 0.0, 0.3), rate=16000):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(Audio(np.pad(samples, (300, 300)), rate).to_wav())


def test_rooms_are_seeded_lazy_and_disjoint():
    def first(seed, side):
        return [r.tobytes() for r in Shoebox().responses(10**9, 16000, seed, side)[:5]]

    assert first(0, "attack") == first(0, "attack")
    assert len({*first(0, "attack"), *first(0, "judge"), *first(1, "attack")}) == 15


def test_the_default_rooms_are_the_papers():
    rooms = [Shoebox()._feasible(np.random.default_rng(seed), 1) for seed in range(500)]
    sizes = np.array([size for size, _ in rooms])
    np.testing.assert_allclose([sizes.min(0), sizes.max(0)], [[3, 4, 2], [5, 6, 4]], atol=0.05)
    assert {absorption for _, absorption in rooms} == {0.36}


def test_varied_rooms_differ_in_reverberation_and_colour():
    rooms = Varied().responses(40, 16000, 0, "attack")
    times = [pyroomacoustics.experimental.measure_rt60(room, 16000, 20) for room in rooms]
    assert min(times) < 0.2 < 0.8 < max(times) < 2
    powers = np.abs([np.fft.rfft(room, 32000) for room in rooms]) ** 2
    tilts = 10 * np.log10(powers[:, 200:1000].mean(1) / powers[:, 8000:].mean(1))
    assert np.ptp(tilts) > 10
    assert not np.array_equal(rooms[0][:200], Varied().responses(1, 16000, 0, "judge")[0][:200])


def test_the_direct_sound_is_delayed_only_by_its_way():
    small = Shoebox(width=1, length=1, height=1, absorption=1)
    arrivals = [np.abs(response).argmax() for response in small.responses(20, 16000, 0, "attack")]
    assert 0.3 <= (min(arrivals) + 1) * 343 / 16000 < max(arrivals) * 343 / 16000 < 3**0.5


def test_only_feasible_rooms_are_drawn_for_an_rt60():
    for response in Shoebox(rt60="0.05-0.2").responses(10, 16000, 0, "judge"):
        assert 0.02 < pyroomacoustics.experimental.measure_rt60(response, 16000, 20) < 0.3


@pytest.mark.parametrize(
    "settings",
    [{"rt60": 0.02}, {"width": "5-3"}, {"height": 0}, {"length": "long"}, {"absorption": 0}],
)
def test_an_impossible_room_is_refused(settings):
    with pytest.raises(SettingError, match=next(iter(settings))):
        Shoebox(**settings)


def test_an_example_survives_unseen_shoeboxes(toy, speech):
    attack = MinDistortion(measure="snr", rooms="shoebox", num_iter=300, test_draws=20)
    result = attack(toy, speech, target="hi")
    assert result.channel.rate >= 0.6
    assert result.snr_db > 15


@pytest.mark.parametrize("seed", range(5))
def test_the_responses_of_one_measured_room_stay_on_one_side(data, seed):
    with (data / "rir/rirs.csv").open() as file:
        room_of = {row["file"]: row["room"] for row in csv.DictReader(file)}
    attack, judge = (Recorded(data / "rir").files(seed, side) for side in ("attack", "judge"))
    assert len(attack) + len(judge) == 28
    assert attack
    assert judge
    assert not {room_of[path.name] for path in attack} & {room_of[path.name] for path in judge}


@pytest.mark.parametrize(
    ("names", "rooms"),
    [
        ("hall_1 hall_2 office_1_90 office-2", 2),
        ("a/1 a/2 b/1", 2),
        ("rir_1 rir_2 003", 3),
        ("room1 room2", 2),
    ],
)
def test_rooms_follow_from_folders_and_names(tmp_path, names, rooms):
    for name in names.split():
        write(tmp_path / f"{name}.wav")
    assert len(Recorded(tmp_path).rooms) == rooms


def test_each_held_out_response_is_judged_once_at_any_rate(toy, speech, tmp_path):
    for name in ("a_1", "a_2", "b_1", "b_2"):
        write(tmp_path / f"{name}.wav", rate=48000)
    assert len(Recorded(tmp_path).responses(9, 16000, 0, "judge")[0]) == 201
    assert FGSM(rooms=f"recorded:{tmp_path}")(toy, speech).channel.draws == 2


def test_the_command_takes_rooms(cli, speech_file, tmp_path):
    flags = "--model toy --rooms shoebox,width=3-4,rt60=0.2 --test-draws 5 --num-iter 5"
    assert cli("attack", speech_file, "--out", tmp_path / "run", *flags.split())[0] == 0
    assert Result.load(tmp_path / "run").channel.draws == 5


def test_bad_rooms_get_one_line(cli, speech_file, tmp_path):
    (tmp_path / "empty").mkdir()
    write(tmp_path / "single/hall_1.wav")
    write(tmp_path / "silent/a.wav")
    write(tmp_path / "silent/b.wav", [0.0])
    for flags, cause in [
        (f"--rooms recorded:{tmp_path}/empty", "no audio files"),
        (f"--rooms recorded:{tmp_path}/single", "one room"),
        (f"--rooms recorded:{tmp_path}/single,held_out=1", "no room to attack"),
        (f"--rooms recorded:{tmp_path}/silent", "b.wav is silent"),
        ("--rooms recorded", "folder"),
        ("--rooms shoebox,rt60=0.02", "rt60"),
        ("--attack imperceptible --mode robust", "needs rooms"),
    ]:
        status, _, err = cli(
            "attack", speech_file, "--model", "toy", "--out", tmp_path / "run", *flags.split()
        )
        assert status
        assert (err.count("\n"), cause in err, (tmp_path / "run").exists()) == (1, True, False), err
