"""The progress bar. It has its own module because rich is slow to import, and a short run needs no bar."""

from collections.abc import Sequence

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column
from rich.text import Text


class ProgressBar:
    """A line at the bottom of the terminal that counts the finished tasks and names the running ones."""

    def __init__(self, total: int) -> None:
        self._progress = Progress(
            BarColumn(bar_width=24),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[failures]}", style="red", markup=False),
            TextColumn(
                "{task.description}", style="dim", markup=False, table_column=Column(no_wrap=True, ratio=1)
            ),
            console=Console(),
            transient=True,
            expand=True,
        )
        self._task = self._progress.add_task("", total=total, failures="")
        self._progress.start()

    def update(self, done: int, failures: int, running: Sequence[str]) -> None:
        label = f"{failures} failed" if failures else ""
        self._progress.update(self._task, completed=done, description=", ".join(running), failures=label)

    def print(self, text: str) -> None:
        """Print text above the bar."""
        self._progress.console.print(Text(text), soft_wrap=True)

    def close(self) -> None:
        """Remove the bar from the terminal."""
        self._progress.stop()
