"""Heavy work in a process of its own, so that the caller stays quick, small and alive.

The process reads a job on stdin, and reports on stdout, a JSON line at a time.
"""

import gc
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from salv.core.errors import SalvError, explain
from salv.core.progress import Progress

_NICENESS = 10
_MEMORY_ADVICE = "Memory is probably short: give SALV more, or use smaller weights."
# Torch and OpenCV raise errors of their own, which only the text tells from others.
_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|insufficient memory|bad_alloc", re.IGNORECASE)


class Job(Protocol):
    def run(self, progress: Progress) -> None:
        """Leave the results in files."""


def run_job(job: Job, progress: Progress, name: str = "training") -> None:
    # -P: a folder in the working directory must not shadow a module.
    command = [sys.executable, "-P", "-m", "salv.runtime.worker"]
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
            with suppress(BrokenPipeError):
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
            raise SalvError(f"The {name} process was killed (signal {-worker.returncode}). {_MEMORY_ADVICE}")
        if worker.returncode > 0:
            log.seek(0)
            raise SalvError(f"The {name} process failed:\n{log.read()[-2000:].decode(errors='replace')}")


@contextmanager
def heavy_imports() -> Iterator[None]:
    """Importing torch makes millions of lasting objects, which the collector would go through again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main() -> None:
    job = pickle.load(sys.stdin.buffer)
    # Keep the real stdout for reports, and send whatever libraries print to stderr.
    reports = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if hasattr(os, "nice"):  # not on Windows
        os.nice(_NICENESS)
    # On Linux: when memory runs out, end this process and not the service.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")

    def report(**message: object) -> None:
        print(f"{json.dumps(message)}\n", end="", file=reports, flush=True)

    try:
        job.run(lambda *state: report(progress=state))
    except (SalvError, OSError) as error:
        report(error=explain(error))
    except Exception as error:
        if not (isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error))):
            raise
        report(error=f"The work ran out of memory. {_MEMORY_ADVICE}")
    # Unloading torch takes most of a second, and nothing is left to save.
    os._exit(0)


def _end_with_parent() -> None:
    """Stdin closes when the parent ends, however it ends."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    main()
