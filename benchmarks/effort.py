"""A simulated person's time on labelled clips, for SALV's defaults and for each variant of a study.

Results are kept in the work folder, so an interrupted run goes on where it stopped. Empty it after changing SALV.
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from pydantic import TypeAdapter

from benchmarks import report
from benchmarks.annotator import Annotator, Round
from benchmarks.clips import SHARED, LabelledClip, find_clips
from benchmarks.replay import ReplayedLoop, record
from benchmarks.variants import STUDIES, Variant
from salv.core.files import digest, write_atomically
from salv.selectors.catalogue import selector_named
from salv.workflows.base_model import Base
from salv.workflows.loop import Loop

_ROUNDS = TypeAdapter(list[Round])


def play(clip: LabelledClip, variant: Variant, base: Base, series: Path | None) -> list[Round]:
    """With a folder for the `series`, share its detectors. Otherwise train in every round."""
    annotator, stages = Annotator(clip), series and record(clip, base, series / clip.name)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as patched:
        for name, value in variant.patches.items():
            patched.enter_context(mock.patch(name, value))
        loop = Loop(annotator, Path(folder), base, variant.policy)
        if stages:
            loop = ReplayedLoop(annotator, Path(folder), base, variant.policy)
            loop.stages = stages
        return list(annotator.play(loop, selector_named(variant.selector), variant.totals(clip.length)))


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("clips", nargs="*", type=Path, default=[SHARED / "data/video"], help="see benchmarks/clips.py")
    parser.add_argument("--weights", type=Path, default=SHARED / "models/yolo11n-standin.pt")
    parser.add_argument("--work", type=Path, default=Path("build/effort"), help="keeps detectors and results")
    return parser


def open_inputs(options: argparse.Namespace) -> tuple[list[LabelledClip], Base]:
    if missing := [path for path in (*options.clips, options.weights) if not path.exists()]:
        sys.exit(f"Skipped: this needs {missing[0]}. Name your own folders of clips, and --weights.")
    clips = [clip for folder in options.clips for clip in find_clips(folder)]
    if not clips:
        sys.exit("No labelled clips were found. benchmarks/clips.py describes the layouts.")
    return clips, Base(options.work.absolute() / "home", options.weights, None)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--study", choices=STUDIES, default="headline")
    parser.add_argument("--variant", action="append", help="only these variants of the study")
    parser.add_argument("--replay", action="store_true", help="share one series of detectors: see benchmarks/replay.py")
    parser.add_argument("--plot", type=Path, help="draw quality against time into this image")
    options = parser.parse_args()
    clips, base = open_inputs(options)
    series = options.work.absolute() / "series" if options.replay else None
    results: report.Results = {}
    for name in options.variant or STUDIES[options.study]:
        for clip in clips:
            path = options.work / ("replayed" if series else "trained") / f"{clip.name}-{digest(name)}.json"
            if not path.exists():
                print(f"{name} on {clip.name}", file=sys.stderr, flush=True)
                write_atomically(path, _ROUNDS.dump_json(play(clip, STUDIES[options.study][name], base, series)))
            results.setdefault(name, {})[clip.name] = _ROUNDS.validate_json(path.read_bytes())
    lengths = {clip.name: clip.length for clip in clips}
    print("A person's time is simulated.\n")
    print(report.by_variant(results, lengths), end="\n\n")
    if options.study == "headline":
        print(report.by_clip(next(iter(results.values())), lengths), end="\n\n")
        print(report.calibration(next(iter(results.values()))))
    if options.plot:
        report.plot(results, lengths, options.plot)


if __name__ == "__main__":
    main()
