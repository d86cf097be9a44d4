"""The page in a browser, opened from disk."""

import json
import shutil

import pypdf
import pytest
from playwright.sync_api import sync_playwright

from asradv_core import PGD, attack_dataset, evaluate, transfer, write_report
from asradv_core.testing import ToyBackend, toy_speech

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs the chromium program")

HOSTILE = "</script><img src=x onerror=\"document.title='hacked'\"> ${1} `\\"
TEXTS = "hello world", "good day to you", "my cat"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--autoplay-policy=no-user-gesture-required"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def visit(browser):
    """Opens a run's page. A fault in its script, or a request that leaves the disk, fails."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))

    def go(study):
        page.goto((study.path / "report.html").as_uri())
        return page

    yield go
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A transfer with successes and failures, in a folder that was moved. Four have pictures."""

    class Deaf(ToyBackend):
        def transcribe(self, waveforms, lengths):
            return [f"{HOSTILE} hello" for _ in lengths]

    rows = [{"audio": toy_speech(t), "text": t, "id": f"{n}{HOSTILE}"} for n, t in enumerate(TEXTS)]
    folder, victims = tmp_path_factory.mktemp("page"), ["toy:b", Deaf(name=HOSTILE)]
    transfer("toy", victims, rows, folder / "run", attacks=PGD(norm=2, num_iter=5), snr_db=[70, 25])
    return write_report((folder / "run").rename(folder / "moved #1"), examples=4)


def listed(page, column):
    return page.locator(f"#examples tbody td:nth-child({column})").all_inner_texts()


def test_badges_equal_the_tables(visit, study):
    page, table = visit(study), study.table().query("kind == 'adversarial'")
    page.select_option("[aria-label=model]", "toy:b")
    seen = []
    for number in range(6):
        page.locator("#examples tbody tr").nth(number).click()
        badges = page.locator("article.open .badge").all_inner_texts()
        rows = table[table["id"] == listed(page, 1)[number]]
        rows = rows[rows["budget_db"] == float(listed(page, 3)[number])]
        assert badges == ["success" if met else "failed" for met in rows["success"]]
        assert listed(page, 5)[number] == badges[1]
        seen.append(badges[1] == "success")
    shown = page.locator("#conditions td[data-label=success]").all_inner_texts()
    rates = [cell.success.value for cell in study.cells if cell.model == "toy:b"]
    assert rates == [sum(seen[:3]) / 3, sum(seen[3:]) / 3] == [0, 1]
    assert [text.split("%")[0] for text in shown if text] == ["0.0", "100.0"] * 2 + ["0.0"] * 2


def test_sorting_and_filtering(visit, study):
    page = visit(study)
    assert page.inner_text("#count") == "1 to 15 of 18"
    for sign in (1, -1):
        page.click("#examples th:has-text('WER')")
        rates = [sign * float(text[:-1]) for text in listed(page, 7)]
        assert rates == sorted(rates) != [rates[0]] * 15
    page.fill("#filter", "GOOD toy:b")
    assert {
        (name[0], model) for name, model in zip(listed(page, 1), listed(page, 4), strict=True)
    } == {("1", "toy:b")}
    page.select_option("[aria-label=verdict]", "success")
    assert listed(page, 3) == ["25"]


def test_users_text_stays_text_in_the_script_and_its_data(visit, study):
    page = visit(study)
    page.select_option("[aria-label=model]", HOSTILE)
    for number in range(6):
        page.locator("#examples tbody tr").nth(number).click()
        assert HOSTILE in page.inner_text("article.open h3")
    assert listed(page, 9) == [f"{HOSTILE} hello"] * 6
    assert (page.title(), page.locator("img[src=x]").count()) == ("asradv transfer", 0)


def test_one_player_plays_at_a_time_and_the_pictures_and_downloads_work(visit, study):
    page = visit(study)
    page.check("article.open input[type=checkbox]")
    players = "[...document.querySelectorAll('article.open audio')]"
    page.evaluate(
        f"async () => {{ for (const p of {players}) {{ p.loop = true; await p.play() }} }}"
    )
    assert page.evaluate(f"{players}.map(player => player.paused)") == [True, True, False]
    assert "amplified" in page.evaluate(f"{players}[2].currentSrc")
    images = "[...document.querySelectorAll('article.open img, .plot')]"
    page.wait_for_function(f"{images}.filter(image => image.naturalWidth).length == 3")
    with page.expect_download() as download:
        page.locator("text=LaTeX").first.click()
    assert (
        download.value.path().read_bytes() == (study.path / "tables/matrix-lost.tex").read_bytes()
    )


def test_no_column_is_lost_on_paper_or_on_a_phone(visit, speech, tmp_path):
    model = ToyBackend(name="plugin:a-publisher/a-model-with-quite-a-long-name")
    attack = PGD(num_iter=9, channel="noise:50", test_draws=2)
    rows = [{"audio": speech, "text": "hello world"}, {"audio": toy_speech("hi"), "text": "hi"}]
    page = visit(evaluate(model, rows, tmp_path, attacks=attack, snr_db=20, target="hi"))
    cells = page.locator("#conditions tbody tr:last-child td").all_inner_texts()
    page.pdf(path=tmp_path / "page.pdf", prefer_css_page_size=True)
    printed = "".join(
        "".join(one.extract_text().split()) for one in pypdf.PdfReader(tmp_path / "page.pdf").pages
    )
    assert len(cells) > 15
    assert "".join("".join(cells).split()) in printed
    beyond = "cells => cells.filter(cell => cell.getBoundingClientRect().right > innerWidth).length"
    for media, width in (("print", 940), ("screen", 390)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.eval_on_selector_all("td", beyond) == 0


def test_a_run_with_one_clip_opens_with_its_finding_and_that_example(visit, toy, speech, tmp_path):
    page = visit(attack_dataset(toy, speech, tmp_path, target="hi"))
    assert "toy gave the exact target for 1 of 1" in page.inner_text(".finding")
    assert page.locator("h2").first.inner_text() == "The example"
    defined = " ".join(page.locator("dt").all_inner_texts())
    assert all(term in defined for term in ("WER", "SNR", "Success", "l_theta", "STOI"))


def test_a_large_table_draws_only_a_page_of_rows(visit, toy, corpus, tmp_path):
    study = attack_dataset(toy, corpus, tmp_path / "run", attack=PGD(num_iter=1))
    row = ["pgd", 35, "toy", "failed", 0, 0, 35, "text", "text", "a.wav", "b.wav", None]
    rows = [[f"clip {number}", *row] for number in range(26_200)]
    (study.path / "report/examples.js").write_text(f"window.asradvExamples = {json.dumps(rows)}")
    page = visit(study)
    for _ in range(2):
        page.click("#examples th:has-text('clip')")
    assert listed(page, 1) == [f"clip {number}" for number in range(26_199, 26_184, -1)]
