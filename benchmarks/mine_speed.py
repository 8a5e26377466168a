"""`salv mine` on 1080p footage, as whole processes: beside decoding and the paper's pipeline, for long, and live."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import av
import cv2
import psutil

from benchmarks.camera import Camera
from benchmarks.clips import SHARED, find_clips
from benchmarks.long_footage import rate_of, record, splice
from deploy.servers import SALV
from salv.core.progress import no_progress
from salv.workflows.base_model import Base

Command = Sequence[str | Path]
_POLL_S = 0.2


def looped(video: Path, times: int, path: Path) -> Path:
    with av.open(video) as source, av.open(path, "w") as target:
        stream = source.streams.video[0]
        copy, length = target.add_stream_from_template(stream), stream.duration or 0
        for turn in range(times):
            source.seek(0)
            for packet in (packet for packet in source.demux(stream) if packet.size):
                packet.pts, packet.dts = (packet.pts or 0) + turn * length, (packet.dts or 0) + turn * length
                packet.stream = copy
                target.mux(packet)
    return path


def timed(command: Command) -> tuple[float, float, list[float], str]:
    """Return the seconds by the clock and of the processor, the megabytes held from time to time, and the output."""
    started, held, used = time.perf_counter(), [], 0.0
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        while process.status() != psutil.STATUS_ZOMBIE:
            held.append(process.memory_info().rss / 2**20)
            used = sum(process.cpu_times()[:2])
            time.sleep(_POLL_S)
        seconds, output = time.perf_counter() - started, process.stdout.read()
        if process.wait():
            sys.exit(f"{command} failed.")
    return seconds, used, held, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["recordings", "memory", "live"])
    parser.add_argument("--clip", type=Path, default=SHARED / "data/video/mot16-09", help="of a fixed camera")
    parser.add_argument("--moving", type=Path, default=SHARED / "data/video/eth-sunnyday", help="is scaled to match")
    parser.add_argument("--weights", type=Path, default=SHARED / "models/yolo11n-standin.pt")
    parser.add_argument("--work", type=Path, default=Path("build/mine"), help="keeps the videos")
    parser.add_argument("--quiet", type=float, default=40, help="seconds of each of the three quiet stretches")
    parser.add_argument("--minutes", type=float, default=4, help="of each recording, or of watching")
    options = parser.parse_args()
    if not all(path.exists() for path in (options.clip, options.moving, options.weights)):
        sys.exit(f"Skipped: this needs {options.clip}, {options.moving} and {options.weights}.")
    [clip], [moving], work = find_clips(options.clip), find_clips(options.moving), options.work.absolute()
    Base(work / "home", options.weights, None).model(no_progress)
    rate, size = rate_of(clip), tuple(clip.size[:2].tolist())
    mostly_quiet = splice(clip, options.quiet, work / f"{clip.name}-{options.quiet:g}.mp4")
    busy, travelling = work / f"{clip.name}-busy.mp4", work / f"{moving.name}-travelling.mp4"
    for path, own in ((busy, clip), (travelling, moving)):
        if not path.exists():
            record(path, (cv2.resize(pixels, size) for _, pixels in own.read(range(own.length))), rate)
    videos = {
        "mostly quiet": (mostly_quiet.video, len(mostly_quiet.truth)),
        "always busy": (busy, clip.length),
        "moving camera": (travelling, moving.length),
    }
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)

        def mine(source: str | Path, *words: str) -> Command:
            settings: Command = ["--home", work / "home", "--weights", options.weights]
            return [
                SALV,
                "mine",
                source,
                "--labels",
                "person",
                "--out",
                tempfile.mkdtemp(dir=folder),
                *settings,
                *words,
            ]

        def long(name: str) -> Path:
            video, frames = videos[name]
            return looped(video, max(1, round(60 * options.minutes * rate / frames)), scratch / "long.mp4")

        if options.study == "live":
            camera = Camera(busy, scratch)
            camera.start()
            try:
                # The camera has started, and keeps the other cores. Linux only.
                os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
                seconds, used, _, output = timed(mine(camera.url, "--minutes", str(options.minutes)))
            finally:
                camera.stop()
            print(f"{output}On one core, of which it used {used / seconds:.0%}.")
        elif options.study == "memory":
            seconds, _, held, output = timed(mine(long("mostly quiet")))
            fifths = [max(held[n * len(held) // 5 : (n + 1) * len(held) // 5]) for n in range(5)]
            print(f"{output}{seconds:.0f} s. Most held in each fifth: {', '.join(f'{own:.0f}' for own in fifths)} MB.")
        else:
            print("| Footage | Decoding alone | `salv mine` | Times decoding | The paper's | Times as fast |")
            print("|---" * 6 + "|")
            # The paper does the same work whatever the footage shows.
            for name in videos:
                stock: Command = [sys.executable, "-m", "benchmarks.stock_mining", video := long(name)]
                decoding, ours = timed([*stock, "decode"])[0], timed(mine(video))[0]
                paper = timed([*stock, options.weights])[0] if name == "mostly quiet" else 0
                beside = f"{paper:.1f} s | {paper / ours:.1f}" if paper else " | "
                print(f"| {name} | {decoding:.1f} s | {ours:.1f} s | {ours / decoding:.2f} | {beside} |", flush=True)


if __name__ == "__main__":
    main()
