"""How long work tells its caller where it stands."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Takes the name of a stage, the units done and the units in all."""


def no_progress(stage: str, done: int, total: int) -> None:
    """Discard a report."""
