"""The steps of `salv doctor`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from salv.core.errors import SalvError


@dataclass(frozen=True)
class Finding:
    step: str
    ok: bool
    message: str


def examine(steps: Mapping[str, Callable[[], str]]) -> Iterator[Finding]:
    """Each step returns what it found, or raises with the remedy. The later ones rest on the earlier."""
    for name, step in steps.items():
        try:
            yield Finding(name, True, step())
        except SalvError as error:
            yield Finding(name, False, str(error))
            return
