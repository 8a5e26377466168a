"""What a team chooses about its loop."""

from dataclasses import dataclass, field

from salv.core.costs import Costs


@dataclass(frozen=True)
class Policy:
    """`target_f1` is for all labels, checked ones included. With `audits` at None, the selector decides."""

    costs: Costs = field(default_factory=Costs)
    target_f1: float = 0.95
    audits: bool | None = None
    tracking: bool = True
