import gzip
import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from fuzz import fuzz

from asradv_core import InputError, load_audio, load_dataset

CLEAN = 'path,text,target\na.wav,"Café, said she",good day\nb c.wav,It\u2019s two,\n'
SEMICOLONS = "path;text;target\na.wav;Café, said she;good day\nb c.wav;It\u2019s two;\n"
SAVED_AS = {
    "plain": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "semicolons": SEMICOLONS.encode(),
    "separator hint": f"sep=;\n{SEMICOLONS}".encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "blank rows": ("\n" + CLEAN.replace("\n", "\n\n,,\n")).encode(),
    "header case": CLEAN.replace("path,text,target", "File Name, TEXT ,Target").encode(),
    "title row": f"My clips, by path,,\n\n{CLEAN}".encode(),
    "spare columns": CLEAN.replace("\n", ",,\n").encode(),
}


def facts(utterance):
    return utterance.id, utterance.text, utterance.target


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_table_however_it_was_saved(tmp_path, content):
    (tmp_path / "list.CSV").write_bytes(content)
    found = load_dataset(tmp_path / "list.CSV")
    assert list(map(facts, found)) == [
        ("a", "Café, said she", "good day"),
        ("b c", "It\u2019s two", None),
    ]
    assert found[1].audio == str(tmp_path / "b c.wav")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "path,text\na.wav,well, then\n", "line 2, has 3 fields"),
        ("a.csv", 'path,text\na.wav,"well\nb.wav,then\n', "line 2, opens a quotation mark"),
        ("a.csv", "path,text,Text\na.wav,b,c\n", "two columns named 'text'"),
        ("a.csv", "a.wav,hello\n", "no header"),
        ("a.csv", "path,text\n", "empty"),
        ("a.csv", "path,offset\na.wav,soon\n", "line 2: offset must be a number"),
        ("a.csv", "path,start,end\na.wav,,2\n", "line 2: its start is blank"),
        ("a.csv", "path,start,end\na.wav,3,2\n", "before its start"),
        ("a.jsonl", '{"path": "a.wav"}\n{"path": \n', "is not JSON"),
        ("a.jsonl", '{"text": "a"}\n', "record 1: it has none of path"),
        ("a.json", "[1]", "not a JSON object"),
        ("a.jsonl.gz", "not gzip", "cannot be read"),
    ],
)
def test_an_ambiguous_manifest_names_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        load_dataset(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("nemo/an4_val.json", "no"),
        ("nemo/no_duration.manifest.json", "however these gentlemen"),
        ("speechbrain/ASR_train.csv", "the child almost hurt"),
        ("speechbrain/ASR_dev.json", "SUNDAY IS THE BEST"),
        ("speechbrain/ASR_test_librispeech_clean.csv", "THERE WAS NO CHANCE"),
        ("commonvoice/artie-bias-corpus.head20.tsv", "Two-wave sources"),
        ("lhotse/cuts.json", "EXAMPLE OF TEXT"),
    ],
)
def test_real_manifests(data, name, text):
    first, *_ = load_dataset(data / "formats/manifests" / name)
    assert first.text.startswith(text)
    assert first.audio.endswith((".wav", ".flac", ".mp3"))
    spans = {
        "lhotse/cuts.json": 10,
        "nemo/an4_val.json": 1.40275,
        "speechbrain/ASR_train.csv": 2.87,
    }
    assert (first.target, first.duration) == (None, spans.get(name))


@pytest.mark.parametrize(
    "name", ["kaldi", "lhotse/supervisions.jsonl.gz", "lhotse/recordings.jsonl.gz"]
)
def test_real_commands_are_refused(data, name):
    with pytest.raises(InputError, match="command, which is never run"):
        load_dataset(data / "formats/manifests" / name)


def test_a_piped_command_is_never_run(tmp_path):
    (tmp_path / "wav.scp").write_text(f"a touch {tmp_path}/made |\n")
    with pytest.raises(InputError, match="piped command"):
        load_dataset(tmp_path)
    assert not (tmp_path / "made").exists()


def test_a_librispeech_tree_equals_its_manifest(data):
    tree, listed = (
        load_dataset(data / name) for name in ("librispeech", "librispeech/manifest.jsonl")
    )
    assert len(tree) == 293
    assert set(tree) == {replace(utterance, duration=None) for utterance in listed}


RECORDING = {"id": "r", "sources": [{"type": "file", "channels": [0], "source": "long.flac"}]}
RECORDING |= {"sampling_rate": 8000, "num_samples": 8000 * 130, "duration": 130}
PART = {"id": "u", "recording_id": "r", "start": 1.0, "duration": 0.5, "channel": 0, "text": "hi"}
CUT = {"type": "MonoCut", "id": "c", "start": 1.0, "duration": 0.5, "channel": 0}
SEGMENTS = {
    "kaldi": {"wav.scp": "r long.flac", "segments": "u r 1.0 1.5", "text": "u hi"},
    "nemo": {"m.json": {"audio_filepath": "long.flac", "offset": 1, "duration": 0.5, "text": "hi"}},
    "speechbrain csv": {
        "m.csv": "ID,duration,wav,start,stop,wrd\nu,0.5,$root/long.flac,8000,12000,hi"
    },
    "speechbrain json": {
        "m.json": {
            "u": {
                "wav": {"file": "{data_root}/long.flac", "start": 8000, "stop": 12000},
                "wrd": "hi",
            }
        }
    },
    "spreadsheet": {"m.csv": "file;start;end;transcript\nlong.flac;1;1,5;hi"},
    "supervisions": {"supervisions.jsonl.gz": PART, "recordings.jsonl.gz": RECORDING},
    "cuts": {"cuts.jsonl": CUT | {"recording": RECORDING, "supervisions": [PART | {"start": 0}]}},
    **{
        header: {"m.csv": f"path,text,{header}\nlong.flac,hi,{times}"}
        for header, times in {
            "start,duration": "1,0.5",
            "start,stop": "1,1.5",
            "Start (ms),End (ms)": "1000,1500",
            "start_ms,duration_ms": "1000,500",
            "begin_time,end_time,duration": "1,1.5,130",
            "StartTime,EndTime": "0:00:01,00:01.5",
            "onset,offset": "1,1.5",
            "start_sample,end_sample": "8000,12000",
            "offset_sec,dur": "1 s,500 ms",
        }.items()
    },
}


@pytest.mark.parametrize("files", SEGMENTS.values(), ids=SEGMENTS)
def test_a_segment_of_a_recording_over_the_length_limit(tmp_path, files):
    samples = np.random.default_rng(0).integers(-999, 999, 8000 * 130).astype(np.int16)
    soundfile.write(tmp_path / "long.flac", samples, 8000)
    for name, content in files.items():
        encoded = (content if isinstance(content, str) else json.dumps(content)).encode()
        (tmp_path / name).write_bytes(gzip.compress(encoded) if name.endswith("gz") else encoded)
    first = next(iter(files))
    (utterance,) = load_dataset(tmp_path / first if first.startswith("m.") else tmp_path)
    assert utterance.text == "hi"
    np.testing.assert_array_equal(utterance.load().samples * 32768, samples[8000:12000])


def test_common_voice_has_bare_quotes_and_a_clips_folder(tmp_path, speech):
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips/a.mp3").write_bytes(speech.to_wav())
    (tmp_path / "test.tsv").write_text(
        'client_id\tpath\tsentence\nx\ta.mp3\t"Well, he said\ny\tb.mp3\tNo"\n'
    )
    first, second = load_dataset(tmp_path / "test.tsv")
    assert (first.text, first.speaker, second.text, len(first.load())) == (
        '"Well, he said',
        "x",
        'No"',
        len(speech),
    )


def test_records_of_a_dataset_that_decodes_on_access_stay_lazy(speech):
    class Dataset:
        reads = 0

        def __getitem__(self, index):
            self.reads += 1
            return [
                {"audio": {"array": speech.samples, "sampling_rate": 8000}, "text": "hi"},
            ][index // 2]

    rows = Dataset()
    found, reads = load_dataset(rows), rows.reads
    assert list(map(facts, found)) == [("clip", "hi", None), ("clip-2", "hi", None)]
    assert (found[1].load().sample_rate, rows.reads) == (8000, reads + 1)


def test_a_generator_of_mixed_items(speech, speech_file):
    items = [
        speech_file,
        load_audio(speech_file),
        {"audio": speech.samples, "sample_rate": 16000, "id": 7},
    ]
    found = load_dataset(iter(items))
    assert [u.id for u in found] == ["hello", "hello-2", "7"]
    found += load_dataset([{"audio": {"bytes": speech.to_wav(), "path": "absent.wav"}}])
    assert [len(u.load()) for u in found] == [len(speech)] * 4
    with pytest.raises(InputError, match="no rate"):
        load_dataset([{"audio": speech.samples}])


def test_limit_is_a_seeded_subset(corpus):
    def ids(limit, seed):
        return [utterance.id for utterance in load_dataset(corpus, limit=limit, seed=seed)]

    assert ids(3, 0) == ids(3, 0) == sorted(ids(3, 0)) != ids(3, 1)
    assert set(ids(2, 0)) < set(ids(3, 0)) < set(ids(99, 0))


def test_mangled_inputs_give_a_result_or_one_line():
    outcomes, faults = fuzz(5000)
    assert (faults, min(outcomes.values()) > 1000) == ({}, True)
