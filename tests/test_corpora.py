"""Each corpus is read as its owner reads it, and no column is dropped in silence."""

import json
import re
import shutil

import lhotse
import numpy as np
import openpyxl
import pandas as pd
import pytest
import soundfile

from asradv_core import (
    InputError,
    SettingError,
    WhiteNoise,
    attack_dataset,
    load_dataset,
    transcribe,
    transfer,
)
from asradv_core.testing import ToyBackend, toy_speech

QUIET = WhiteNoise(snr_db=60)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """A folder with two clips, a talk of both, and a call with one on each side."""
    monkeypatch.chdir(tmp_path)
    sides = [toy_speech(text).samples for text in ("yes i do", "no we go")]
    for name, samples in {
        "a": sides[0],
        "b": sides[1],
        "talk": np.concatenate(sides),
        "call": np.stack(sides, axis=1),
    }.items():
        soundfile.write(f"{name}.wav", samples, 16000)
    return tmp_path


SECONDS = toy_speech("yes i do").seconds
BOTH = [("YES I DO", "yes i do"), ("NO WE GO", "no we go")]


def read(data, **named):
    found = load_dataset(data, **named)
    return [(transcribe(ToyBackend(), u.load())[0], u.text) for u in found]


def saved(here, files):
    for name, content in files.items():
        (here / name).parent.mkdir(parents=True, exist_ok=True)
        if content in ("a.wav", "b.wav"):
            shutil.copy(content, here / name)
        else:
            (here / name).write_text(content)


@pytest.mark.parametrize(
    ("column", "value", "role"),
    [
        ("ground_truth", "go", "text"),
        ("Ref Text", "go", "text"),
        ("satz", "geh nach hause", "text"),
        ("文本", "今天早上", "text"),
        ("from", "0.1", "start"),
        ("start_frame", "12", "start"),
        ("until", "0.5", "end"),
        ("audio_channel", "0", "channel"),
    ],
)
def test_a_column_that_may_matter_stops_the_run(cli, here, column, value, role):
    (here / "m.csv").write_text(f"path,{column}\na.wav,\nb.wav,{value}\n")
    name, command = column.lower().replace(" ", "_"), ("transcribe", "m.csv", "--model", "toy")
    status, _, error = cli(*command)
    assert (status, error.count("\n"), f"--column {role}={name}" in error) == (1, 1, True)
    assert cli(*command, "--column", f"{role}=")[0] == 0
    assert f"{role} from {name!r}" in load_dataset("m.csv", columns={role: column})[1].read_as


def test_a_run_states_its_columns(cli, here):
    (here / "m.csv").write_text("clip,truth,gender,notes\na.wav,yes you do,f,a long note\n")
    columns = "--column", "audio=clip", "--column", "text=truth"
    out = cli("evaluate", "m.csv", *columns, "--model", "toy", "--snr-db", 60, "--out", "run")[1]
    for text in (out, (here / "run/tables/methods.txt").read_text()):
        assert "audio from 'clip', text from 'truth' (not used: 'gender', 'notes')" in text
    assert "33.3%" in out
    for columns, cause in (({"text": "other"}, "no column 'other'"), ({"txt": "a"}, "the roles")):
        with pytest.raises((InputError, SettingError), match=cause):
            load_dataset("m.csv", columns={"audio": "clip"} | columns)


def test_a_class_is_no_transcript_and_no_target(here):
    (here / "m.csv").write_text("path,label,target\na.wav,3,7\n")
    for data in ("m.csv", [{"path": "a.wav", "label": 3, "target": np.int64(7)}]):
        assert [(u.text, u.target) for u in load_dataset(data)] == [(None, None)]


def test_with_no_transcripts_the_tables_say_so_and_give_no_clean_wer(toy, here):
    study = transfer(toy, "toy:b", ["a.wav", "b.wav"], "run", attacks=QUIET)
    assert {cell.clean_wer for cell in study.cells} == {None}
    tables = [path.read_text() for path in (here / "run/tables").glob("[cm][oa]*.[ct]*")]
    for text in [repr(study), *tables]:
        assert "own transcript" in text
        assert not re.search(r"^\W*clean|clean[_ ]w", text, re.MULTILINE | re.IGNORECASE)


@pytest.mark.parametrize(
    "files",
    [
        {"m.jsonl": '{"path": "a.wav", "text": "yes i do"}\n{"path": "b.wav", "text": ""}'},
        {"wav.scp": "a a.wav\nb b.wav", "text": "a yes i do\nb"},
    ],
)
def test_an_empty_reference_is_a_reference(toy, here, files):
    saved(here, files)
    cell = attack_dataset(toy, next(iter(files)), "run").cells[0]
    assert (cell.utterances, cell.clean_wer.value, cell.wer.value > 1) == (2, 1, True)


@pytest.mark.parametrize("text", ["", "IGNORE_TIME_SEGMENT_IN_SCORING"])
def test_a_row_with_nothing_to_score_against_is_left_out_and_named(cli, here, text):
    (here / "m.csv").write_text(f"path,text\na.wav,yes you do\nb.wav,{text}\n")
    status, out, _ = cli("attack", "m.csv", "--model", "toy", "--attack", "noise", "--out", "run")
    assert (status, "1 left out of the figures" in out, "incomplete" in out) == (0, True, False)
    _, row = pd.read_csv("run/tables/conditions.csv").itertuples()
    assert (row.utterances, row.left_out, row.clean_wer) == (1, 1, pytest.approx(1 / 3))
    assert pd.read_csv("run/tables/left-out.csv")["id"].tolist() == ["b"]


TEXTS = "x yes i do\ny no we go"
LAYOUTS = {
    "kaldi's fifth field": {
        "d/wav.scp": "c call.wav",
        "d/segments": f"x c 0 {SECONDS + 0.3} 0\ny c 0 -1 1",
        "d/text": TEXTS,
    },
    "switchboard in kaldi": {
        "d/wav.scp": "x call.wav\ny call.wav",
        "d/reco2file_and_channel": "x call A\ny call B",
        "d/text": TEXTS,
    },
    "switchboard in speechbrain": {
        "d/metadata.csv": "ID,duration,start,stop,channel,wav,words\n"
        f"x,{SECONDS},0,0,A,call.wav,yes i do\ny,0.6,0,{SECONDS * 16000:.0f},B,call.wav,no we go"
    },
    "sides that are split already": {
        "d/metadata.csv": "path,channel,text\na.wav,A,yes i do\nb.wav,B,no we go"
    },
    "nemo": {
        "d/metadata.jsonl": "\n".join(
            json.dumps({"audio_filepath": "talk.wav", "duration": SECONDS} | more)
            for more in ({"text": "yes i do"}, {"text": "no we go", "offset": SECONDS})
        )
    },
    "ljspeech": {
        "d/metadata.csv": 'x|"Yes 1 do|yes i do\ny|no we go|\n',
        "d/wavs/x.wav": "a.wav",
        "d/wavs/y.wav": "b.wav",
    },
    "voxpopuli": {
        "d/asr_test.tsv": "id\traw_text\tnormalized_text\tspeaker_id\tis_gold_transcript\n"
        '2018-a:1\t"Yes, I do.\tyes i do\t1\tTrue\n2019-b:2\tNo!\tno we go\t2\tTrue',
        "d/2018/2018-a:1.ogg": "a.wav",
        "d/2019/2019-b:2.ogg": "b.wav",
    },
    "split folders": {
        "d/test/metadata.csv": "file_name,transcription\nclips/x.wav,yes i do",
        "d/test/clips/x.wav": "a.wav",
        "d/train/metadata.jsonl": '{"file_name": "x.wav", "transcription": "no we go"}',
        "d/train/x.wav": "b.wav",
    },
}


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_a_layout(here, files):
    saved(here, files)
    assert read("d") == BOTH


def test_channels_counted_from_one_are_refused(here):
    (here / "m.csv").write_text("path,channel\ncall.wav,1\ncall.wav,2\n")
    with pytest.raises(InputError, match="counts channels from 1"):
        load_dataset("m.csv")


def test_a_workbook(here):
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    sheet = book.create_sheet("clips")
    for row in (["My clips"], [], ["File", "Start", "End", "Text"]):
        sheet.append(row)
    sheet.append(["talk.wav", 0, SECONDS, "yes i do"])
    sheet.append(["talk.wav", SECONDS, None, "no we go"])
    book.save("m.xlsx")
    assert read("m.xlsx") == read(pd.read_excel("m.xlsx", "clips", header=2)) == BOTH


def test_lhotses_cuts_have_lhotses_audio_and_their_own_text(here):
    talk, call = (lhotse.Recording.from_file(f"{name}.wav") for name in ("talk", "call"))
    parts = [
        lhotse.SupervisionSegment("x", "talk", 0, SECONDS + 0.02, text="yes i do"),
        lhotse.SupervisionSegment("y", "talk", SECONDS, SECONDS, text="no we go"),
        lhotse.SupervisionSegment("z", "call", 0, SECONDS, channel=[1], text="no we go"),
    ]
    recordings, parts = lhotse.RecordingSet([talk, call]), lhotse.SupervisionSet(parts)
    whole = lhotse.CutSet.from_manifests(recordings, parts)
    x, y, z = whole.trim_to_supervisions()
    plain = [x.drop_supervisions().with_id("bare"), y.truncate(offset=0.05).with_id("renamed")]
    mixed = x.pad(2).mix(plain[0], offset_other_by=1.0)
    cuts = lhotse.CutSet([x, z, *plain, whole[1], y.perturb_speed(1.1), mixed])
    cuts.to_file("cuts.jsonl.gz")
    found = load_dataset("cuts.jsonl.gz")
    yes, no = (text for _, text in BOTH)
    assert [u.text for u in found] == [yes, no, None, no, no, no, yes]
    for utterance, cut in zip(found, cuts, strict=True):
        np.testing.assert_allclose(utterance.load(), cut.load_audio().mean(axis=0), atol=1e-6)
    recordings.to_file("recordings.jsonl"), parts.to_file("supervisions.jsonl")
    assert read("supervisions.jsonl") == [*BOTH, BOTH[1]]


def test_no_command_inside_a_lhotse_cut_is_run(here):
    cut = lhotse.Recording.from_file("a.wav").to_cut().pad(2).to_dict()
    source = cut["tracks"][0]["cut"]["recording"]["sources"][0]
    source |= {"type": "command", "source": "touch made"}
    (here / "cuts.jsonl").write_text(json.dumps(cut))
    with pytest.raises(InputError, match="never run"):
        read("cuts.jsonl")
    assert not (here / "made").exists()


def test_a_stream_is_read_only_as_far_as_the_limit(here):
    import datasets

    def rows():
        for name, (_, text) in zip("ab", BOTH, strict=True):
            yield {"audio": {"bytes": (here / f"{name}.wav").read_bytes()}, "text": text}
        raise AssertionError

    assert read(datasets.IterableDataset.from_generator(rows), limit=2) == BOTH


def test_linked_folders_are_read_once_and_a_loop_ends(here):
    saved(here, {"in/v2/x.wav": "a.wav", "outside/y.wav": "b.wav"})
    links = {"in/latest": "v2", "in/v2/up": "..", "in/all": "..", "outside/back": "../in"}
    for link, target in (links | {"in/one": "../outside", "in/two": "../outside"}).items():
        (here / link).symlink_to(target)
    assert [u.audio for u in load_dataset("in")] == ["in/one/y.wav", "in/v2/x.wav"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("поезд опоздал", "cp1251"), ("café", "cp1252"), ("łódź", "cp1250"), ("今日は", "shift_jis")],
)
def test_a_legacy_encoding_is_read_right_or_refused(here, text, encoding):
    (here / "m.csv").write_bytes(f"path,text\na.wav,{text}\n".encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        load_dataset("m.csv")
    assert load_dataset("m.csv", encoding=encoding)[0].text == text
