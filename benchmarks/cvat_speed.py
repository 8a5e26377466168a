"""Pre-annotating a CVAT task of images: SALV beside `cvat-cli task auto-annotate` with a stock Ultralytics function.

Each run has a task of its own, of which CVAT has made the chunks already, and is timed from the start of its first
process until CVAT holds the boxes.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.clips import SHARED, LabelledClip
from benchmarks.cvat_editor import Editor
from benchmarks.cvat_site import Site, add_task, benchmark_site
from benchmarks.effort import open_inputs, parser_for
from deploy.servers import SALV, free_port, start_salv
from salv.backend.remote import Json
from salv.core.images import encode_jpeg
from salv.core.progress import no_progress
from salv.core.review import f1_of, review

# Imported for its switches, which keep the stock process from sending telemetry too.
from salv.runtime import devices  # noqa: F401
from salv.workflows.threshold import USUAL_DETECTOR_SCORE


def main() -> None:
    parser = parser_for(__doc__)
    parser.set_defaults(clips=[SHARED / "data/video/pets09-s2l1"])
    options = parser.parse_args()
    [clip, *_], base = open_inputs(options)
    base.model(no_progress)
    files = {f"{number:06d}.jpg": encode_jpeg(pixels) for number, pixels in clip.read(range(clip.length))}
    print(f"{clip.name} as {clip.length} images\n")
    print("| Run | Seconds | Images a second | Ratio | F1 |\n|---|---|---|---|---|")
    times: list[float] = []
    with benchmark_site() as site:
        for name, run in {
            "cvat-cli, stock function": _stock,
            "cvat-cli, SALV's function": _function,
            "salv serve and salv connect": _service,
        }.items():
            [job] = add_task(site.admin, files, project_id=site.project(clip.labels))
            for index in range(-(-clip.length // job["data_chunk_size"])):
                site.admin.client.get(
                    f"jobs/{job['id']}/data", params={"type": "chunk", "index": index, "quality": "original"}
                )
            with tempfile.TemporaryDirectory() as home:
                Path(home, "compiled").symlink_to(options.work.absolute() / "home/compiled")
                settings = {"SALV_HOME": home, "SALV_WEIGHTS": str(options.weights), "XDG_CACHE_HOME": home}
                environment = {n: v for n, v in os.environ.items() if n != "OMP_WAIT_POLICY"} | settings
                times.append(run(site, job, clip, environment))
            rate, ratio, f1 = clip.length / times[-1], times[0] / times[-1], _f1(site, job, clip)
            print(f"| {name} | {times[-1]:.1f} | {rate:.1f} | {ratio:.2f} | {f1:.3f} |", flush=True)


def _cvat_cli(site: Site, job: Json, environment: dict[str, str], module: str, *parameters: str) -> float:
    command = [str(SALV.with_name("cvat-cli")), "--server-host", site.url, "--org", site.slug, "task", "auto-annotate"]
    command += [str(job["task_id"]), "--conf-threshold", str(USUAL_DETECTOR_SCORE), "--function-module", module]
    command += [word for parameter in parameters for word in ("-p", parameter)]
    started = time.perf_counter()
    subprocess.run(
        command, check=True, capture_output=True, env=environment | {"PYTHONPATH": os.pathsep.join(sys.path)}
    )
    return time.perf_counter() - started


def _stock(site: Site, job: Json, clip: LabelledClip, environment: dict[str, str]) -> float:
    weights, labels = f"weights=str:{environment['SALV_WEIGHTS']}", f"labels=str:{','.join(clip.labels)}"
    return _cvat_cli(site, job, environment, "benchmarks.stock_function", weights, labels)


def _function(site: Site, job: Json, clip: LabelledClip, environment: dict[str, str]) -> float:
    _connect(job, environment, free_port())
    return _cvat_cli(site, job, environment, "salv.backend.cvat.function", f"project=int:{job['project_id']}")


def _service(site: Site, job: Json, clip: LabelledClip, environment: dict[str, str]) -> float:
    port, started = free_port(), time.perf_counter()
    server = start_salv(port, environment, Path(environment["SALV_HOME"], "log"))
    try:
        _connect(job, environment, port)
        while site.admin("GET", f"jobs/{job['id']}")["updated_date"] == job["updated_date"]:
            if server.process.poll() is not None or "failed" in server.log.read_text():
                sys.exit(server.log.read_text())
            time.sleep(0.3)
        return time.perf_counter() - started
    finally:
        server.stop()


def _connect(job: Json, environment: dict[str, str], port: int) -> None:
    command = [str(SALV), "connect", "cvat", "--project", str(job["project_id"]), "--url", f"http://127.0.0.1:{port}"]
    subprocess.run(command, check=True, capture_output=True, env=environment)


def _f1(site: Site, job: Json, clip: LabelledClip) -> float:
    editor, size = Editor(site.admin, job["id"]), clip.size
    reviews = [review(editor.boxes(frame, size), truth) for frame, truth in enumerate(clip.truth)]
    counts = [(own.right, own.false, own.missed) for own in reviews]
    return f1_of(*np.sum(counts, axis=0))


if __name__ == "__main__":
    main()
