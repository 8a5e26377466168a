"""The process that `jobs.run_job` starts: it reads a job on stdin and reports on stdout, a JSON line at a time."""

import gc
import json
import os
import pickle
import sys
import threading

from salv.core.errors import SalvError
from salv.core.progress import Progress
from salv.detectors.devices import cores
from salv.detectors.engines import quantising_pays
from salv.detectors.jobs import Handover, Job

_NICENESS = 10


def build(job: Job, progress: Progress) -> None:
    progress("Loading weights", 0, 1)
    # Importing makes millions of lasting objects, which the collector would otherwise go through again and again.
    gc.disable()
    import torch

    from salv.detectors.checkpoints import open_checkpoint, stride_of
    from salv.detectors.examples import Cropper
    from salv.detectors.export import write_model
    from salv.detectors.model import Model
    from salv.detectors.relabel import relabel
    from salv.detectors.resnet import resnet_detector
    from salv.detectors.training import fine_tune

    gc.freeze()
    gc.enable()
    torch.set_num_threads(cores())
    base = resnet_detector(job.base.path) if job.base.is_resnet else open_checkpoint(job.base.path)
    network = open_checkpoint(job.previous) if job.previous else base
    progress("Loading weights", 1, 1)
    if job.examples:
        cropper = Cropper(job.examples, [label.name for label in job.labels], stride_of(network))
        relabel(network, base, job.labels, job.examples, cropper.long_side)
        network.args["imgsz"] = cropper.long_side
        fine_tune(network, cropper, job.examples, progress)
    progress("Compiling", 0, 1)
    write_model(network, Model(job.folder), trained=bool(job.examples))
    if job.quantise and quantising_pays():
        from salv.detectors.quantise import write_quantised

        write_quantised(Model(job.folder), job.examples)
    progress("Compiling", 1, 1)


def convert(job: Handover, progress: Progress) -> None:
    progress("Exporting the model", 0, 1)
    from salv.detectors.handover import hand_over

    hand_over(job)
    progress("Exporting the model", 1, 1)


def main() -> None:
    job = pickle.load(sys.stdin.buffer)
    # Keep the real stdout for reports, and send whatever libraries print to stderr.
    reports = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if hasattr(os, "nice"):  # not on Windows
        os.nice(_NICENESS)

    def report(**message: object) -> None:
        print(json.dumps(message), file=reports, flush=True)

    try:
        work = convert if isinstance(job, Handover) else build
        work(job, lambda *state: report(progress=state))
    except SalvError as error:
        report(error=str(error))
    # Unloading torch takes most of a second, and nothing is left to save.
    os._exit(0)


def _end_with_parent() -> None:
    """Stdin closes when the parent ends, however it ends."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    main()
