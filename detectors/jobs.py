"""Building a model in a process of its own, so that the caller stays quick, small and alive."""

import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from salv.core.errors import SalvError
from salv.core.labels import Label
from salv.core.progress import Progress
from salv.detectors.examples import Example
from salv.detectors.weights import BaseWeights


@dataclass(frozen=True)
class Job:
    """Write a model into `folder`: the base as it is, or with examples, trained on from `previous` or the base."""

    folder: Path
    base: BaseWeights
    previous: Path | None = None
    labels: Sequence[Label] = ()
    examples: Sequence[Example] = ()
    # An 8-bit copy takes some seconds to make, so it is for models that will see many frames.
    quantise: bool = True


@dataclass(frozen=True)
class Handover:
    """Write a checkpoint into a new `folder`, as it is and as ONNX."""

    checkpoint: Path
    folder: Path


def run_job(job: Job | Handover, progress: Progress) -> None:
    # -P: a folder in the working directory must not shadow a module.
    command = [sys.executable, "-P", "-m", "salv.detectors.worker"]
    # In a session of its own it misses Ctrl-C, and ends with its parent instead of failing first.
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, start_new_session=True
        ) as worker,
    ):
        assert worker.stdin and worker.stdout
        try:
            # Pickle is safe here: it passes down a private pipe, from parent to child.
            pickle.dump(job, worker.stdin)
            worker.stdin.flush()
            for line in worker.stdout:
                message = json.loads(line)
                if "error" in message:
                    raise SalvError(message["error"])
                progress(*message["progress"])
            worker.wait()
        finally:
            worker.kill()
        if worker.returncode < 0:
            raise SalvError(f"The training process was killed (signal {-worker.returncode}). Is memory short?")
        if worker.returncode > 0:
            log.seek(0)
            raise SalvError(f"The training process failed:\n{log.read()[-2000:].decode(errors='replace')}")
