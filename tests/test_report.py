import csv
import re
import shutil
import subprocess

import numpy as np
import pystoi
import pytest

from asradv_core import PGD, Study, attack_dataset, evaluate, load_audio, transfer, write_report
from asradv_core.report.cards import word_diff
from asradv_core.testing import ToyBackend

HOSTILE = "=1+1 <script>alert(1)</script> $x_1$ \\input{a} 50% & #2"
PROBE = """<script>
addEventListener("load", async () => {
  const ready = player => new Promise(done => {
    player.onloadedmetadata = () => done(player.duration > 0);
    player.onerror = () => done(false);
    player.preload = "metadata";
    player.load();
  });
  const players = await Promise.all([...document.querySelectorAll("audio")].map(ready));
  const drawn = [...document.images].map(image => image.naturalWidth > 0);
  const fits = document.documentElement.scrollWidth <= innerWidth;
  console.log(`players ${players.filter(Boolean).length} images ${drawn} fits ${fits}`);
});
</script>"""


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
        (row,) = csv.DictReader(file)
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


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs the chromium program")
def test_a_moved_page_plays_in_chromium(corpus, tmp_path):
    model = ToyBackend(name=HOSTILE)
    evaluate(model, corpus, tmp_path / "run", attacks=PGD(num_iter=2), snr_db=[50, 40], limit=1)
    page = (tmp_path / "run").rename(tmp_path / "moved #1") / "report.html"
    page.write_text(page.read_text() + PROBE)
    flags = (
        "--headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --enable-logging=stderr "
        "--remote-debugging-port=0"
    )
    command = [
        "timeout",
        "60",
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        page.as_uri(),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as browser:
        said = next((line for line in browser.stderr if "CONSOLE" in line), "")
        browser.terminate()
    assert "players 24 images true fits true" in said
