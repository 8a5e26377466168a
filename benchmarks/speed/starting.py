"""The commands that should answer at once, beside importing Ultralytics."""

import statistics
import sys
from collections.abc import Iterator

from benchmarks.speed.timing import Inputs, Row, Timed, run
from deploy.servers import SALV

_RUNS = 5


def rows(inputs: Inputs) -> Iterator[Row]:
    def median(*command: object) -> Timed:
        return Timed(statistics.median(run(*command) for _ in range(_RUNS)))

    theirs = median(sys.executable, "-c", "import ultralytics")
    yield Row("`salv --help`", "`import ultralytics`", theirs, median(SALV, "--help"), 3)
    yield Row("`salv status`", "the same", theirs, median(SALV, "status", "--home", inputs.scratch / "home"), 3)
