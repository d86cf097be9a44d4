import csv
import re
import shutil
import subprocess

import numpy as np
import pystoi
import pytest

from asradv_core import (
    PGD,
    Function,
    MaxError,
    Study,
    attack_dataset,
    compare,
    defended,
    evaluate,
    load_audio,
    transfer,
    write_report,
)
from asradv_core.report.cards import word_diff
from asradv_core.testing import ToyBackend

HOSTILE = "=1+1 <script>alert(1)</script> $x_1$ \\input{a} 50% & #2"


def test_a_saved_result_gets_a_page_whose_players_share_one_gain(toy, speech, tmp_path):
    result = PGD()(toy, speech)
    page = (write_report(result.save(tmp_path)).path / "report.html").read_text()
    clean, adversarial, difference = (
        load_audio(tmp_path / p).samples for p in re.findall(r'<audio [^>]*src="(.*?)"', page)
    )
    np.testing.assert_array_equal(clean + difference, adversarial)
    assert f"STOI {pystoi.stoi(clean, adversarial, 16000):.3f}" in page
    assert page.count("<polyline") == 2
    assert "Madry et al., 2018" in page
    assert not re.search("https?://", page)


def test_users_text_stays_text_everywhere(speech, tmp_path):
    data = [{"audio": speech, "id": f"../{HOSTILE}", "text": HOSTILE}]
    model = ToyBackend(name=HOSTILE)
    study = transfer(model, model, data, tmp_path / "run", snr_db=30)
    for html in (
        (study.path / "report.html").read_text(),
        study._repr_html_(),
        study.result()._repr_html_(),
    ):
        assert "<script>" not in html
        assert "&lt;script&gt;" in html
    with (study.path / "tables/matrix.csv").open(newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row if "script" in cell]
    assert cells
    assert all(cell.startswith("'=") for cell in cells)
    escaped = r"\$x\_1\$ \textbackslash{}input\{a\} 50\% \& \#2"
    assert escaped in (study.path / "tables/matrix.tex").read_text()
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert all(re.fullmatch(r"[\w.+-]+", path.name) for path in study.path.rglob("*"))


def test_the_csv_holds_the_studys_figures(toy, corpus, tmp_path):
    study = attack_dataset(toy, corpus, tmp_path / "run")
    with (study.path / "tables/conditions.csv").open(newline="") as file:
        clean, row = csv.DictReader(file)
    assert (clean["attack"], clean["wer"], "fractions" in row["units"]) == ("clean", "0.0", True)
    assert [float(row[f"wer{end}"]) for end in ("", "_low", "_high")] == pytest.approx(
        study.cells[0].wer
    )


def test_a_large_run_shows_a_part_and_can_show_all(cli, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("asradv_core.report.page._CARDS_PER_PAGE", 4)
    run = attack_dataset("toy", corpus, tmp_path / "run").path
    assert cli("report", run, "--examples", 2)[0] == 0
    assert "first 2 of 6" in (run / "report.html").read_text()
    assert cli("report", run, "--examples", "all")[0] == 0
    assert [
        (run / name).read_text().count("<article>") for name in ("report.html", "report-2.html")
    ] == [4, 2]


def test_a_run_without_its_audio_still_gives_its_tables(toy, corpus, tmp_path):
    study = attack_dataset(toy, corpus, tmp_path / "run")
    shutil.rmtree(study.path / "audio")
    assert write_report(study.path).cells == Study(study.path).cells == study.cells
    assert "cannot be read as audio" in (study.path / "report.html").read_text()


def test_the_word_diff():
    assert list(word_diff(list("abcd"), list("axcde"))) == [
        ("same", "a"),
        ("lost", "b"),
        ("added", "x"),
        ("same", "c d"),
        ("added", "e"),
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
def test_every_latex_table_compiles_with_a_caption_and_fits_the_page(corpus, tmp_path):
    names = "plug:publisher/some-long-model-name-960h", f"今é {HOSTILE}"
    source, victim = (ToyBackend(name=name) for name in names)
    attack = PGD(num_iter=2, snr_db=20)
    transfer(source, [source, victim], corpus, tmp_path / "a", attacks=attack, target="hi", limit=2)
    evaluate(source, corpus, tmp_path / "b", attacks=attack, snr_db=30, limit=2)
    compare(tmp_path / "a", tmp_path / "c")
    tables = sorted(tmp_path.glob("*/tables/*.tex"))
    assert len(tables) >= 9
    assert all("\\caption" in t.read_text() and "publisher" not in t.read_text() for t in tables)
    inputs = "".join(f"\\input{{{table.relative_to(tmp_path)}}}\\clearpage" for table in tables)
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}\begin{{document}}{inputs}\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert (done.returncode, "Overfull" in done.stdout) == (0, False), done.stdout[-2000:]


def test_the_methods_are_prose_and_come_with_their_references(corpus, tmp_path):
    attacks = [PGD(norm=2, num_iter=5), MaxError(num_iter=2, channel=["shift:5", "noise:40"])]
    model = defended(ToyBackend(), Function(lambda samples, _: samples))
    transfer(model, "toy:b", corpus, tmp_path / "run", attacks=attacks, snr_db=30, limit=2)
    text = (tmp_path / "run/tables/methods.txt").read_text()
    assert not re.search(r"[=_{}<]|\w\(|None|True|False|Function", text)
    for phrase in (
        "2 utterances from list.csv",
        "greedy decoding",
        "5 steps of 0.5 times the radius from a random start",
        "through a random shift of up to 5 ms, then white noise at 40 dB SNR",
        "a success if",
        "No utterance was excluded",
    ):
        assert phrase in text
    keys = re.findall(r"@\w+{([a-z]+)", (tmp_path / "run/tables/references.bib").read_text())
    assert keys == ["asradv", "madry", "radford", "taal"]
