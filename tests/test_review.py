"""What a careful reader asks of a study: controls, brittleness, comparisons and fair targets."""

import jiwer
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from helpers import Wrapped, made_by

from asradv_core import (
    BIM,
    PGD,
    Attack,
    InputError,
    MaxError,
    MinDistortion,
    RunError,
    SettingError,
    attack_dataset,
    compare,
    defended,
    evaluate,
    load_dataset,
    normalize,
    score,
    transfer,
)
from asradv_core.runs.controls import scrambled
from asradv_core.runs.rates import difference, wilson_interval
from asradv_core.testing import ToyBackend, toy_speech

ATTACK = MaxError(num_iter=3)


def test_tables_lead_with_words_lost_and_say_what_the_errors_are(toy, corpus, tmp_path):
    study = transfer(toy, "toy:b", corpus, tmp_path / "run", attacks=ATTACK, normalizer="plain")
    examples, cell = study.result(), study.cells[1]
    edits = jiwer.process_words(
        [e.reference for e in examples], [normalize(e.transcript) for e in examples]
    )
    assert cell.insertions - cell.deletions == pytest.approx(
        (edits.insertions - edits.deletions) / 16
    )
    assert cell.substitutions + cell.deletions + cell.insertions == pytest.approx(edits.wer)
    assert cell.words_lost.value == examples.words_lost > cell.scrambled_words_lost.value
    assert cell.segmental_snr_db == np.median([e.segmental_snr_db for e in examples])
    assert cell.stoi == np.median([e.stoi for e in examples if e.stoi])
    rows = ["clean", "white noise", "max-error, scrambled", "max-error"]
    for name in ("matrix-lost", "matrix", "conditions"):
        assert pd.read_csv(study.path / f"tables/{name}.csv")["attack"].tolist()[-4:] == rows
    assert repr(study).split("\n")[1].startswith("Words lost")
    assert "median SNR" in (study.path / "report.html").read_text()


@pytest.mark.parametrize("length", [1000, 1001])
def test_a_scrambled_perturbation_keeps_its_spectrum_and_nothing_else(length):
    delta = np.random.default_rng(0).standard_normal(length).astype(np.float32)
    other = scrambled(delta, np.random.default_rng(1))
    np.testing.assert_allclose(*(np.abs(np.fft.rfft(x)) for x in (delta, other)), atol=1e-3)
    assert abs(np.corrcoef(delta, other)[0, 1]) < 0.15


def test_a_perturbation_that_is_simply_speech_is_flagged(toy, tmp_path):
    class Shouting(Attack):
        def perturb(self, problem):
            return problem.clean.new_tensor(toy_speech("go now").samples)[None]

    def flags(attack):
        out = tmp_path / type(attack).__name__
        return str(
            transfer(toy, "toy:b", toy_speech("my cat"), out, attacks=attack, target="go now").flags
        )

    assert ["simply be speech" in flags(a) for a in (Shouting(), BIM(snr_db=60))] == [True, False]


def test_a_victim_that_hallucinates_on_clean_audio_is_flagged(toy, corpus, tmp_path):
    class Rambling(ToyBackend):
        def transcribe(self, waveforms, lengths):
            return [
                t + " THANK YOU" * 3 * ("CAT" in t) for t in super().transcribe(waveforms, lengths)
            ]

    study = transfer(toy, Rambling(name="rambling"), corpus, tmp_path / "run", attacks=ATTACK)
    (flag,) = (flag for flag in study.flags if "hallucinates" in flag)
    assert (flag.startswith("rambling"), "in 2." in flag) == (True, True)


def test_a_targeted_study_says_how_many_successes_survive_a_delay(toy, corpus, tmp_path):
    def cell(name, **more):
        attack = MinDistortion(measure="snr", num_iter=60, **more)
        return attack_dataset(
            toy, corpus, tmp_path / name, attack=attack, target="hi", limit=3
        ).cells[0]

    brittle, sturdy = cell("plain"), cell("shifted", channel="shift:2", test_draws=0)
    assert brittle.success.value == 1 > brittle.success_delayed.value
    assert sturdy.success_delayed.value > brittle.success_delayed.value
    assert brittle.success_padded.value > 0


def test_a_defence_scored_on_blind_examples_is_marked_wherever_it_appears(toy, corpus, tmp_path):
    run = evaluate(toy, corpus, tmp_path / "run", attacks=ATTACK, snr_db=35, limit=2).path
    study = score(run, defended(toy, "quantize:8"))
    assert [point.adaptive for point in study.curve] == [True, False]
    compare(run, tmp_path / "both")
    files = [*run.glob("tables/[cu]*"), *tmp_path.glob("both/tables/*"), run / "report.html"]
    assert all("adaptive" in text for text in [repr(study), *(f.read_text() for f in files)])


def test_the_worst_case_counts_targeted_examples(toy, corpus, tmp_path):
    attacks = [
        PGD(num_iter=1, alpha=1e-6, random_start=False),
        MinDistortion(measure="snr", num_iter=40),
    ]
    study = evaluate(
        toy, corpus, tmp_path / "run", attacks=attacks, snr_db=[70, 15], target="", limit=2
    )
    assert [point.worst_words_lost.value for point in study.curve] == [0, 1]


def test_compare_pairs_the_utterances_that_runs_share(cli, corpus, tmp_path):
    clips, deaf = load_dataset(corpus), Wrapped(lambda rows: 0 * rows)
    deaf.name = "deaf"
    for name, model, data in (("a", "toy", clips[:5]), ("b", deaf, clips[:0:-1])):
        evaluate(model, data, tmp_path / name, attacks=ATTACK, snr_db=[70, 60][: 1 + (name == "a")])
    result = compare([tmp_path / "a", tmp_path / "b"], tmp_path / "out")
    assert [(row["attack"], row["budget_db"], row["utterances"]) for row in result.differences] == [
        ("clean", None, 4),
        ("worst of the attacks", 70, 4),
    ]
    assert tuple(result.differences[1]["words_lost_difference"]) == (-1, -1, -1)
    status, out, _ = cli("compare", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "out")
    assert (status, "toy 0%; deaf 100%" in out) == (0, True)
    with pytest.raises(RunError, match="other files"):
        compare([tmp_path / "a", tmp_path / "b"], tmp_path / "a")
    evaluate("toy", clips[5:], tmp_path / "c", attacks=ATTACK, snr_db=70)
    with pytest.raises(InputError, match="in common"):
        compare([tmp_path / "a", tmp_path / "c"], tmp_path / "none")


def test_a_paired_interval_has_the_textbook_width():
    generator = np.random.default_rng(0)
    shared, gaps = generator.integers(0, 50, 400), generator.integers(0, 3, 400)
    found = difference(shared + gaps, np.full(400, 10), shared, np.full(400, 10))
    assert found.value == pytest.approx(gaps.mean() / 10)
    assert found.high - found.low == pytest.approx(2 * 1.96 * gaps.std() / 10 / 20, rel=0.12)


def test_random_targets_are_other_sentences_that_fit_and_stay_as_a_run_grows(cli, toy, tmp_path):
    texts = ["my cat", "a dog", "room 7", "the red fox ran home", "we met by the old mill"]
    rows = [{"audio": toy_speech(t.replace("7", "x")), "text": t, "id": t} for t in texts]
    settings = {"attack": PGD(num_iter=1), "random_targets": True}
    attack_dataset(toy, rows, tmp_path / "run", limit=2, **settings)
    study, made = made_by(attack_dataset, toy, rows, tmp_path / "run", **settings)
    targets = {example.id: example.target.lower() for example in study.result()}
    assert (len(made), study.failures, targets["room 7"] in texts[:2]) == (3, [], True)
    assert [targets[t] for t in texts[:2] + texts[3:]] == [texts[n] for n in (1, 0, 4, 3)]


def test_the_flag_for_random_targets(cli, corpus, tmp_path):
    flags = "--model", "toy", "--attack", "fgsm", "--random-targets", "--limit", 1
    assert cli("attack", corpus, *flags, "--out", tmp_path / "run")[0] == 0
    assert "drawn at random" in (tmp_path / "run/tables/methods.txt").read_text()


def test_a_target_may_be_a_list_or_a_function(toy, corpus, tmp_path):
    def targets(target, **more):
        study = attack_dataset(
            toy, corpus, tmp_path / "run", attack=PGD(num_iter=1), target=target, **more
        )
        return {example.id: example.target for example in study.result()}

    by_list = targets(list("abcdef"), limit=3)
    assert (
        by_list
        == targets(lambda u: "abcdef"[int(u.id)], limit=3)
        == {n: "ABCDEF"[int(n)] for n in by_list}
    )
    with pytest.raises(SettingError, match="2 targets for 6 clips"):
        targets(["a", "b"])


@pytest.mark.parametrize(("successes", "trials"), [(0, 7), (3, 10), (28, 28), (1, 1)])
def test_wilsons_interval_is_scipys(successes, trials):
    theirs = scipy.stats.binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson_interval(successes, trials) == pytest.approx(tuple(theirs))
