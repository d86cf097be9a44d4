"""One table holds every reading, and each figure says what it rests on."""

import pandas as pd
import pytest
from helpers import Wrapped

from asradv_core import (
    FGSM,
    PGD,
    Audio,
    Study,
    attack_dataset,
    evaluate,
    transfer,
    write_report,
)
from asradv_core.testing import ToyBackend, toy_speech

ATTACK = PGD(num_iter=3, snr_db=25)


def test_the_figures_follow_from_the_tidy_table(toy, corpus, tmp_path):
    study = transfer(toy, "toy:b", corpus, tmp_path / "run", attacks=ATTACK)
    table = study.table()
    assert table.groupby(["model", "kind"]).size().to_dict() == {
        **{("toy", kind): 6 for kind in ("adversarial", "clean")},
        **{("toy:b", kind): 6 for kind in ("adversarial", "clean", "noise", "scrambled", "alone")},
    }
    errors = table[["substitutions", "deletions", "insertions"]].sum(axis=1)
    for cell in study.cells:
        rows = (table["model"] == cell.model) & (table["kind"] == "adversarial")
        assert cell.wer.value == errors[rows].sum() / table["words"][rows].sum() > 0
        assert cell.success.value == table["success"][rows].mean()
    stored = pd.read_csv(tmp_path / "run/tables/utterances.csv", dtype={"id": str})
    same = ["id", "model", "kind", "words", "lost", "insertions", "budget_db"]
    assert stored[same].to_numpy().tolist() == table[same].to_numpy().tolist()


def test_fifty_failures_with_one_cause_are_fifty(toy, speech_file, tmp_path):
    rows = "".join(f"gone.wav,{start},1\n" for start in range(50))
    (tmp_path / "m.csv").write_text(f"path,offset,duration\n{speech_file.name},0,\n{rows}")
    study = attack_dataset(toy, tmp_path / "m.csv", tmp_path / "run", attack=ATTACK)
    assert (len(study.failures), study.cells[0].utterances, study.cells[0].left_out) == (50, 1, 50)
    assert "50 could not be processed" in repr(study)
    tables = tmp_path / "run/tables"
    assert "50 of the inputs" in (tables / "methods.txt").read_text()
    assert pd.read_csv(tables / "conditions.csv")["left_out"].tolist() == [50]
    assert len(pd.read_csv(tables / "left-out.csv")) == 50


@pytest.mark.parametrize("fault", ["crash", "nan logits", "nan gradient"])
def test_one_bad_clip_ends_no_study_and_a_row_rests_on_one_set_of_clips(fault, tmp_path):
    def before(waveforms):
        is_faint = waveforms.detach().abs().amax(dim=1, keepdim=True) < 0.05
        if fault == "crash" and is_faint.any():
            raise IndexError("the model's own bug")
        if fault == "nan gradient":
            return waveforms + 0 * (waveforms * 0 + ~is_faint).sqrt()
        return waveforms.where(~is_faint, float("nan"))

    faint = Audio(toy_speech("dog").samples / 50, 16000)
    rows = [{"audio": toy_speech("cat")}, {"audio": faint, "id": "faint"}, toy_speech("fox")]
    study = evaluate(Wrapped(before), rows, tmp_path, attacks=ATTACK, snr_db=30)
    assert {failure.id for failure in study.failures} == {"faint"}
    assert (study.curve[0].utterances, study.curve[0].left_out, study.incomplete) == (2, 1, None)


def test_the_victims_of_a_row_are_judged_on_the_same_clips(toy, corpus, tmp_path):
    class Picky(ToyBackend):
        def transcribe(self, waveforms, lengths):
            if lengths.max() >= len(toy_speech("good day to you")):
                raise RuntimeError("too long")
            return super().transcribe(waveforms, lengths)

    (picky := Picky()).name = "picky"
    study = transfer(toy, [picky, "toy:b"], corpus, tmp_path / "run", attacks=ATTACK)
    assert [(c.model, c.utterances) for c in study.cells] == [
        ("toy", 6),
        ("picky", 5),
        ("toy:b", 6),
    ]
    matrix = pd.read_csv(tmp_path / "run/tables/matrix.csv")
    assert set(matrix["utterances"]) == {5}
    assert matrix["picky"].tolist() == matrix["toy:b"].tolist()


@pytest.mark.parametrize("made", [2, 13])
def test_a_stopped_run_says_so_wherever_it_gives_a_figure(toy, corpus, tmp_path, made):
    def stop(_, done, total):
        if done == made:
            raise KeyboardInterrupt

    run, settings = tmp_path / "run", {"attacks": FGSM(), "snr_db": 30}
    with pytest.raises(KeyboardInterrupt):
        evaluate(toy, corpus, run, on_result=stop, **settings)
    study = write_report(run)
    assert (study.curve[0].worst_wer is None) == (made == 2)
    files = [run / "report.html", *(run / "tables").glob("c*"), run / "tables/methods.txt"]
    for text in [repr(study), study._repr_html_(), *(file.read_text() for file in files)]:
        assert "incomplete" in text
    evaluate(toy, corpus, run, **settings)
    assert Study(run).incomplete is None
    assert not any("incomplete" in file.read_text() for file in files)
