"""A run survives whatever stops it."""

import errno
import json
import os
import signal
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest
from helpers import stop_at

from asradv_core import PGD, RunError, Study, attack_dataset, evaluate, transfer
from asradv_core.runs.folder import RunFolder
from asradv_core.study import workers

ATTACK = PGD(num_iter=5, channel="noise:40", test_draws=3)


def audio_of(run):
    ids = [(r["id"], r["condition"]) for r in RunFolder(run).records()]
    assert len(set(ids)) == len(ids) > 0
    return {path.relative_to(run): path.read_bytes() for path in (run / "audio").rglob("*.wav")}


def lines_in(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


def test_after_kill_9_the_command_gives_an_unbroken_runs_audio(cli, corpus, tmp_path):
    command = [
        "attack",
        corpus,
        "--model",
        "toy",
        "--attack",
        "pgd",
        "--num-iter",
        "100",
        "--batch-size",
        "2",
        "--out",
    ]
    results = tmp_path / "run/results.jsonl"
    with subprocess.Popen(
        [sys.executable, "-m", "asradv_core.cli", *command, tmp_path / "run"]
    ) as process:
        while process.poll() is None and not lines_in(results):
            time.sleep(0.002)
        process.kill()
    assert 0 < lines_in(results) < 6
    # As if the kill had come in the middle of a batch, and of a line.
    results.write_bytes(results.read_bytes().splitlines(keepends=True)[0] + b'{"id": "cut sh')
    assert cli(*command, tmp_path / "run")[0] == cli(*command, tmp_path / "whole")[0] == 0
    assert audio_of(tmp_path / "run") == audio_of(tmp_path / "whole")


@pytest.mark.parametrize("writes", [0, 2, 7, 19, 30])
def test_after_a_full_disk(toy, corpus, tmp_path, monkeypatch, writes):
    def run(name):
        return transfer(toy, "toy:b", corpus, tmp_path / name, attacks=ATTACK)

    real_open, left = Path.open, iter(range(writes))

    def filling(path, mode="r", *arguments, **named):
        if mode in ("wb", "a+b") and next(left, None) is None:
            with real_open(path, mode) as file:
                file.write(b'{"par')
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real_open(path, mode, *arguments, **named)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", filling)
        with pytest.raises(RunError, match="No space left"):
            run("run")
    assert run("run").cells == run("whole").cells
    assert audio_of(tmp_path / "run") == audio_of(tmp_path / "whole")


@pytest.mark.parametrize("study", [attack_dataset, evaluate])
def test_after_ctrl_c(toy, corpus, tmp_path, study):
    settings = {"attack": ATTACK} if study is attack_dataset else {"attacks": ATTACK, "snr_db": 40}
    with pytest.raises(KeyboardInterrupt):
        study(toy, corpus, tmp_path / "run", progress=stop_at(8), batch_size=2, **settings)
    assert ("Interrupted" in repr(Study(tmp_path / "run"))) == (study is attack_dataset)
    for name in ("run", "whole"):
        assert "Interrupted" not in repr(
            study(toy, corpus, tmp_path / name, batch_size=2, **settings)
        )
    assert audio_of(tmp_path / "run") == audio_of(tmp_path / "whole")


def test_a_finished_run_is_not_attacked_again_even_inside_its_input(toy, corpus):
    for progress in (None, pytest.fail):
        study = attack_dataset(toy, corpus.parent, corpus.parent / "run", progress=progress)
        assert study.cells[0].utterances == 6


def test_a_second_process_and_another_kind_of_study_are_refused(toy, corpus, tmp_path):
    attack_dataset(toy, corpus, tmp_path / "run", attack=ATTACK)
    before = audio_of(tmp_path / "run")
    with RunFolder(tmp_path / "run").locked(), pytest.raises(RunError, match="another process"):
        attack_dataset(toy, corpus, tmp_path / "run", attack=ATTACK)
    with pytest.raises(RunError, match="already holds another run"):
        evaluate(toy, corpus, tmp_path / "run")
    assert audio_of(tmp_path / "run") == before


def test_a_bad_file_is_recorded_skipped_and_tried_again(cli, corpus, tmp_path):
    command = (
        "evaluate",
        corpus,
        "--model",
        "toy",
        "--snr-db",
        40,
        "--num-iter",
        2,
        "--out",
        tmp_path / "run",
    )
    good = (corpus.parent / "0.wav").read_bytes()
    (corpus.parent / "0.wav").write_bytes(b"damaged")
    status, out, err = cli(*command)
    assert (status, err.count("\n"), "0.wav" in err, "1 could not be processed" in out) == (
        1,
        1,
        True,
        True,
    )
    assert json.loads((tmp_path / "run/errors.jsonl").read_text())["id"] == "0"
    assert {cell.utterances for cell in Study(tmp_path / "run").cells} == {5}
    (corpus.parent / "0.wav").write_bytes(good)
    assert cli(*command)[0] == 0
    assert {cell.utterances for cell in Study(tmp_path / "run").cells} == {6}


def test_local_workers_give_the_same_study(toy, corpus, tmp_path):
    one, two = (
        transfer(toy, "toy:b", corpus, tmp_path / str(n), attacks=ATTACK, batch_size=2, workers=n)
        for n in (1, 2)
    )
    assert one.cells == two.cells
    assert audio_of(one.path) == audio_of(two.path)


def test_ctrl_c_with_workers_gives_one_line_and_no_port_was_open(corpus, tmp_path):
    flags = "--model", "toy", "--attack", "pgd", "--num-iter", "300", "--workers", "2", "--out"
    command = [sys.executable, "-m", "asradv_core.cli", "attack", corpus, *flags, tmp_path / "run"]
    # Tests that run in the background would pass on their deafness to Ctrl-C.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=listen
    ) as process:
        while process.poll() is None and not lines_in(tmp_path / "run/results.jsonl"):
            time.sleep(0.01)
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
        assert len(family) > 2
        for member in family:
            # The pipes are pairs of sockets that have no address.
            assert not [one for one in member.net_connections("all") if one.laddr]
        os.killpg(process.pid, signal.SIGINT)
        error = process.stderr.read()
    assert (process.returncode, error.count("\n")) == (130, 1)
    assert not psutil.wait_procs(family, timeout=20)[1]


def test_a_cluster_survives_a_killed_worker(corpus, tmp_path):
    import distributed

    settings = {"attack": PGD(num_iter=100), "batch_size": 1}
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        doomed = next(iter(client.run(os.getpid).values()))

        def kill_one(outcome, done, total):
            if done == 1:
                os.kill(doomed, signal.SIGKILL)

        address = cluster.scheduler_address
        attack_dataset(
            "toy", corpus, tmp_path / "run", scheduler=address, on_result=kill_one, **settings
        )
        assert doomed not in client.run(os.getpid).values()
    assert audio_of(tmp_path / "run") == audio_of(
        attack_dataset("toy", corpus, tmp_path / "whole", **settings).path
    )


def test_a_missing_scheduler_gets_one_line(cli, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        status, _, err = cli("attack", corpus, "--scheduler", address, "--out", tmp_path / "run")
    assert (status, err.count("\n"), "no Dask scheduler" in err) == (1, 1, True)


def test_workers_on_one_machine_spread_over_its_gpus(tmp_path, monkeypatch):
    monkeypatch.setattr(workers.tempfile, "gettempdir", lambda: tmp_path)
    assert [workers.own_gpu.__wrapped__(2) for _ in range(5)] == [0, 1, 0, 1, 0]
