"""What a person's actions cost."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    """Seconds. The defaults were measured for Muntaner Whitley's thesis (2023), but for `relabel`, which is assumed."""

    scan: float = 7.8
    draw: float = 34.5
    remove: float = 8.0
    relabel: float = 8.0

    @property
    def break_even(self) -> float:
        """A box that is right this often saves as much drawing as it causes removing."""
        return self.remove / (self.remove + self.draw)
