"""What commands show while they run and when they fail."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asradv_core import Example, Progress


def printable(text: object) -> str:
    """Users' text with nothing in it that a terminal would obey, on one line."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def complain(problem: object) -> None:
    print(f"asradv: {printable(problem)}", file=sys.stderr)


def example_line(example: "Example") -> str:
    passed = f"  through the channel: {example.channel}" if example.channel else ""
    return printable(
        f'{example.id}: {example.verdict}: "{example.transcript}"  '
        f"words lost {example.words_lost:.0%}  WER {example.wer:.0%}  "
        f"SNR {example.snr_db:.1f} dB  peak {example.peak_db:.1f} dB  "
        f"{example.passes} passes  {example.seconds:.1f} s{passed}"
    )


class Bars:
    """A bar for the current attack, with its transcript and distortion, and one for the run."""

    def __init__(self, display: Any, prints_examples: bool) -> None:
        self._display, self._prints_examples = display, prints_examples
        self._steps = display.add_task("starting", total=None, note="")
        self._run = display.add_task("done", total=None, note="", visible=False)
        self._complaints: set[str] = set()
        self.printed = 0

    def result(self, outcome: Any, done: int, total: int) -> None:
        self._display.update(self._run, completed=done, total=total, visible=total > 1)
        if error := getattr(outcome, "error", None):
            if error not in self._complaints:
                self._complaints.add(error)
                complain(error)
        elif outcome and self._prints_examples:
            print(example_line(outcome), flush=True)
            self.printed += 1

    def step(self, progress: "Progress") -> None:
        note = (
            f"SNR {progress.snr_db:4.1f} dB  peak {progress.peak_db:5.1f} dB  "
            f'"{printable(progress.transcript)}"'
        )
        self._display.update(
            self._steps,
            description=progress.stage or "steps",
            completed=progress.step,
            total=progress.steps,
            note=note,
        )


@contextmanager
def progress_bars(prints_examples: bool) -> Iterator[Bars]:
    """Bars on standard error, where that is a terminal."""
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    console = Console(stderr=True)
    note = Column(no_wrap=True, ratio=1, overflow="ellipsis")
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=14),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False, table_column=note),
        console=console,
        transient=True,
        expand=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    with display if console.is_terminal else nullcontext():
        yield Bars(display, prints_examples)
