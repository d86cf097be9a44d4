"""Time and memory of a study against its size, on the toy backend.

python benchmarks/scale.py 2620 26200
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from asradv_core.testing import toy_speech


def measure(*arguments: object) -> str:
    start = time.perf_counter()
    command = [sys.executable, "-m", "asradv_core.cli", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    seconds, busy = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return f"{seconds:.0f} s ({busy:.0f} s of CPU), {usage.ru_maxrss / 1e3:.0f} MB"


if __name__ == "__main__":
    for count in map(int, sys.argv[1:]):
        with TemporaryDirectory() as name:
            folder = Path(name)
            for number in range(count):
                (folder / f"{number}.wav").write_bytes(toy_speech("my cat", seed=number).to_wav())
            rows = "".join(f"{number},{number}.wav,my cat\n" for number in range(count))
            (folder / "list.csv").write_text(f"id,path,text\n{rows}")
            flags = "--model", "toy", "--attack", "fgsm", "--out", folder / "run"
            print(count, "run:", measure("attack", folder / "list.csv", *flags))
            print(count, "resume:", measure("attack", folder / "list.csv", *flags))
            print(count, "report:", measure("report", folder / "run"))
            print(count, f"report.html: {(folder / 'run/report.html').stat().st_size / 1e3:.0f} kB")
