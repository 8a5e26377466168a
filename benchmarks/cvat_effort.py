"""A simulated person's time on a clip in one CVAT job, beside the same person's with the rounds of `salv annotate`.

In CVAT they also pay for each reload. SALV's work is done between two frames, as if it took no time.
"""

import tempfile
import time
from collections.abc import Iterator
from unittest import mock

from benchmarks.annotator import COSTS, Round, score, seconds_to
from benchmarks.clips import SHARED, LabelledClip
from benchmarks.cvat_editor import Editor
from benchmarks.cvat_site import Site, add_task, benchmark_site
from benchmarks.effort import open_inputs, parser_for, play
from benchmarks.variants import Variant
from salv.backend.context import Context
from salv.backend.cvat import work, writing
from salv.backend.cvat.connection import Options, plan_connect
from salv.backend.home import project_folder
from salv.backend.hosts import do_work, due_work
from salv.backend.settings import load_settings
from salv.backend.targets import CVAT, Target
from salv.core.frames import Check
from salv.core.review import review
from salv.workflows.quality import Quality

RELOAD_S = 10.0


class CvatAnnotator:
    def __init__(self, site: Site, clip: LabelledClip, context: Context) -> None:
        assert clip.video
        self.clip, self.context = clip, context
        target = Target(CVAT, site.project(clip.labels))
        [job] = add_task(site.admin, {"clip.mp4": clip.video.read_bytes()}, project_id=target.remote_id)
        for change in plan_connect(context, target, Options(), dry_run=False):
            change.apply()
        self.project = target.stored(context.settings, context.store).id
        self.editor = Editor(site.admin, job["id"])
        self.scale = clip.size
        self.checks: dict[int, Check] = {}
        self.fixed_s = self.machine_s = 0.0
        self.reloads = 0

    def play(self, total: int) -> Iterator[Round]:
        """Yields at each loading of the job."""
        self._let_salv_work()
        while True:
            self.editor.reload()
            estimate = Quality.read(project_folder(self.context.settings.home, self.project))
            assert estimate
            shown = [self.editor.boxes(frame, self.scale) for frame in range(self.clip.length)]
            yield score(self.clip, shown, self.checks, self.fixed_s, self.machine_s, estimate)
            if len(self.checks) == total:
                return
            # The editor steps through issues in the order of their frames.
            for issue in sorted(self.editor.open_issues(), key=lambda own: own["frame"])[: total - len(self.checks)]:
                self._correct(issue["frame"])
                self.editor.resolve(issue)
                self._let_salv_work()
            self.fixed_s += RELOAD_S
            self.reloads += 1

    def _correct(self, frame: int) -> None:
        editor, truth, ids = self.editor, self.clip.truth[frame], {name: n for n, name in self.editor.names.items()}
        found = review(editor.boxes(frame, self.scale), truth)
        kept = dict(zip(found.proposals.tolist(), truth.boxes.labels[found.truths].tolist(), strict=True))
        for place, (own, _) in enumerate(editor.shown(frame)):
            if place not in kept:
                editor.remove(own)
            elif ids[kept[place]] != own["label_id"]:
                editor.relabel(own, ids[kept[place]])
        for place, (xyxyn, label, _) in enumerate(truth.boxes.rows()):
            if place not in found.truths:
                editor.draw(frame, ids[label], (self.scale * xyxyn).tolist())
        editor.save()
        self.checks[frame] = truth
        self.fixed_s += found.seconds(COSTS)

    def _let_salv_work(self) -> None:
        started = time.perf_counter()
        while due := due_work(self.context, self.project):
            do_work(self.context, due[0], self.project)
        self.machine_s += time.perf_counter() - started


def main() -> None:
    parser = parser_for(__doc__)
    parser.set_defaults(clips=[SHARED / "data/video/pets09-s2l1"])
    options = parser.parse_args()
    clips, base = open_inputs(options)
    print("A person's time is simulated.\n")
    print("| Clip | Through | Checked | Reloads | Those frames, min | Fixing, min | To F1 0.95, min | Mean IoU |")
    print("|---|---|---|---|---|---|---|---|")
    with (
        benchmark_site() as site,
        mock.patch.object(work, "QUIET_S", 0),
        mock.patch.object(writing, "PAUSE_BEFORE_ASKING_S", 0),
    ):
        for clip in (clip for clip in clips if clip.video):
            with tempfile.TemporaryDirectory() as home:
                person = CvatAnnotator(site, clip, Context(load_settings(home=home, weights=options.weights)))
                _report(clip, "CVAT", list(person.play(Variant().totals(clip.length)[-1])), person.reloads)
            _report(clip, "the rounds of `salv annotate`", play(clip, Variant(), base, None), 0)


def _report(clip: LabelledClip, name: str, rounds: list[Round], reloads: int) -> None:
    last = rounds[-1]
    minutes = [f"{own / 60:.1f}" for own in (last.spent_s, last.fixing_s, seconds_to(0.95, rounds, clip.length))]
    print(
        f"| {clip.name} | {name} | {last.checked} | {reloads} | {' | '.join(minutes)} | {last.mean_iou:.3f} |",
        flush=True,
    )


if __name__ == "__main__":
    main()
