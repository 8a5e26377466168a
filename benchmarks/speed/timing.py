"""One comparison, and timing a whole process."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.clips import LabelledClip

# Imported for its switches, which keep the peers' processes from sending telemetry too.
from salv.runtime import devices  # noqa: F401

HEAD = "| Work | Beside | Its time | SALV's | Ratio | Target | Its mAP@0.5 | SALV's |\n" + "|---" * 8 + "|"


@dataclass(frozen=True)
class Inputs:
    clip: LabelledClip
    video: Path
    weights: Path
    scratch: Path


@dataclass(frozen=True)
class Timed:
    seconds: float
    map50: float | None = None


@dataclass(frozen=True)
class Row:
    work: str
    beside: str
    theirs: Timed
    ours: Timed
    target: int | None = None

    def __str__(self) -> str:
        sides, ratio = (self.theirs, self.ours), self.theirs.seconds / self.ours.seconds
        times = (f"{own.seconds:.1f} s" if own.seconds >= 1 else f"{1000 * own.seconds:.0f} ms" for own in sides)
        target = f"{self.target}, {'met' if ratio >= self.target else '**missed**'}" if self.target else ""
        scores = ("" if own.map50 is None else f"{own.map50:.3f}" for own in sides)
        return f"| {' | '.join([self.work, self.beside, *times, f'{ratio:.1f}', target, *scores])} |"


def peers_environment() -> dict[str, str]:
    """SALV's own choice of how threads wait would slow them."""
    return {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}


def run(*command: object) -> float:
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=peers_environment())
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-2000:]}")
    return time.perf_counter() - started
