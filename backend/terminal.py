"""Progress bars and messages on the terminal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars

from salv.core.progress import Progress


def start_logging(timestamps: bool) -> None:
    """Show SALV's own messages, and other libraries' warnings. Their lesser messages may hold signed URLs."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s" if timestamps else "%(message)s", force=True)
    logging.getLogger("salv").setLevel(logging.INFO)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    columns = TextColumn("{task.description:<24}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    stages: dict[str, TaskID] = {}
    with Bars(*columns, console=Console(stderr=True), refresh_per_second=4) as bars:

        def progress(stage: str, done: int, total: int) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage)
            bars.update(stages[stage], completed=done, total=total or None)

        yield progress
