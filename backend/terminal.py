"""Progress bars and messages on the terminal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars

from salv.backend.settings import Settings
from salv.core.progress import Progress


class _WithoutSecrets(logging.Formatter):
    def __init__(self, inner: logging.Formatter, settings: Settings) -> None:
        super().__init__()
        self._inner = inner
        self._settings = settings

    def format(self, record: logging.LogRecord) -> str:
        record.msg, record.args = self._settings.without_secrets(record.getMessage()), None
        return self._settings.without_secrets(self._inner.format(record))


def start_logging(settings: Settings, is_service: bool) -> None:
    """Show SALV's own messages, and other libraries' warnings. Their lesser messages may hold signed URLs."""
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s" if is_service else "%(message)s")
    if is_service and settings.log_format == "json":
        from pythonjsonlogger.json import JsonFormatter

        names = {"levelname": "level", "name": "logger"}
        formatter = JsonFormatter("%(levelname)s %(name)s %(message)s", rename_fields=names, timestamp="time")
    handler = logging.StreamHandler()
    handler.setFormatter(_WithoutSecrets(formatter, settings))
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(is_service)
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
