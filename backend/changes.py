"""One step of `salv connect` or `salv disconnect`, which a dry run only describes."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Change:
    """One that `is_advice` changes nothing."""

    description: str
    apply: Callable[[], object] = lambda: None
    is_advice: bool = False
