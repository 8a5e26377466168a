"""`salv mine`: learn from what was checked, find the next frames, and hand them over."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from salv.backend.annotate import parse_labels
from salv.backend.mine.desk import Answers, Desk, FilesDesk
from salv.backend.mine.feeds import Feeds, open_feeds, place_of_recording, place_of_stream
from salv.backend.mine.report import describe_haul, describe_standing
from salv.backend.settings import Settings
from salv.core.errors import SalvError
from salv.core.files import WORKSPACE, working_in
from salv.core.progress import Progress
from salv.core.zones import parse_zones
from salv.corpus.formats import FORMATS, format_named
from salv.workflows.mining.collection import IMAGES, Budget, Collection, record_file
from salv.workflows.mining.digging import Digging, Plan, Tally
from salv.workflows.mining.dismissals import Dismissals
from salv.workflows.mining.output import refuse_overwriting, write_annotations
from salv.workflows.mining.sheet import SHEET, write_sheet
from salv.workflows.mining.standing import LEAST_FRAMES, is_reached, score_model
from salv.workflows.mining.watch import Method

USUAL_FRAMES = 200
_HELD_BACK_SHARE, _USUAL_HELD_BACK = 0.2, 2 * LEAST_FRAMES
# A stream's frames are handed over this often, and its model is renewed.
SPELL_S = 3600


@dataclass(frozen=True)
class Wishes:
    """What is None, or empty, is as it was in the folder's last run."""

    out: Path
    method: Method
    frames: int | None = None
    labels: str | None = None
    format: str | None = None
    checked: Path | None = None
    target_map: float | None = None
    minutes: float | None = None
    again: bool = False
    project: int | None = None
    host: str | None = None


def mine(
    settings: Settings, sources: Sequence[str], wishes: Wishes, say: Callable[[Sequence[str]], None], progress: Progress
) -> list[str]:
    """Tell of each of a stream's spells with `say`, and return the report of the last."""
    feeds = open_feeds(sources)
    check_wishes(wishes, feeds)
    with working_in(wishes.out):
        collection, deadline = Collection(wishes.out), time.monotonic() + 60 * (wishes.minutes or float("inf"))
        _remember(collection, wishes)
        run = _Run(_desk(settings, collection, wishes, progress), collection, wishes, progress)
        while run.spell(feeds, deadline):
            say(run.report)
    return run.report


def check_wishes(wishes: Wishes, feeds: Feeds) -> None:
    out = wishes.out
    parse_zones(wishes.method.ignore)
    parse_zones([wishes.method.rules.area] if wishes.method.rules.area else [], None, "--compare-area")
    if wishes.labels is not None:
        parse_labels(wishes.labels)
    outputs = FORMATS[format_named(wishes.format or "coco")].outputs
    if out.exists() and not out.is_dir():
        raise SalvError(f"--out names {out}, which is not a folder.")
    if not record_file(out).exists():
        others = [path for path in (out / WORKSPACE).glob("*") if path.name != ".lock"]
        if taken := next(
            (out / n for n in (IMAGES, SHEET, "next.txt", *outputs) if (out / n).exists()), others or None
        ):
            raise SalvError(
                f"{out if others else taken} exists already, and is not from `salv mine`. Name another --out."
            )
    if wishes.project and (wishes.labels or wishes.checked):
        raise SalvError("With --project, the labels and the checked frames are the project's. Leave those options out.")
    if wishes.minutes and not feeds.streams:
        raise SalvError("--minutes is for live streams.")
    if not (feeds.recordings or feeds.streams or record_file(out).exists()):
        raise SalvError("Name a recording, a folder of them, or a stream.")


def _remember(collection: Collection, wishes: Wishes) -> None:
    record = collection.record
    refuse_overwriting(collection)
    if record.project and not wishes.project:
        raise SalvError(f"The frames in {wishes.out} belong to the {record.project}. Give --project, or another --out.")
    # From here on the folder is known as this command's, whatever becomes of the run.
    collection.save()
    record.labels = wishes.labels or record.labels
    record.ignore = list(wishes.method.ignore) or record.ignore
    record.output = format_named(wishes.format or record.output)
    record.target_map = wishes.target_map or record.target_map


def _desk(settings: Settings, collection: Collection, wishes: Wishes, progress: Progress) -> Desk:
    if not wishes.project:
        return FilesDesk(settings, collection, wishes.checked, progress)
    # The store and the servers' clients take a second to import.
    from salv.backend.context import Context
    from salv.backend.mine.projects import project_desk
    from salv.backend.targets import find_target

    context = Context(settings)
    target = find_target(settings, context.store, wishes.host, wishes.project, None)
    return project_desk(context, target, collection, progress)


class _Run:
    """A spell is one turn of the cycle. Recordings take one, and streams one an hour."""

    def __init__(self, desk: Desk, collection: Collection, wishes: Wishes, progress: Progress) -> None:
        self._desk = desk
        self._collection = collection
        self._wishes = wishes
        self._progress = progress
        self._stop = threading.Event()
        self._interrupted = False
        self._answers: Answers | None = None
        self.report: list[str] = []

    def spell(self, feeds: Feeds, deadline: float) -> bool:
        """Tell whether another should follow. A server that is away for a while does not end a stream's mining."""
        collection, record, is_first = self._collection, self._collection.record, self._answers is None
        self.report, self._stop = [], threading.Event()
        with self._tolerating(not is_first):
            self._answers = self._desk.answers()
        answers = self._answers
        assert answers
        if score := score_model(answers.loop, answers.survey):
            record.scores = [*(own for own in record.scores if own.model != score.model), score]
        self.report += describe_standing(answers, score, record.target_map)
        tallies: list[Tally] = []
        if not (reached := is_reached(score, record.target_map)):
            plan = self._plan(answers)
            with self._stopping_on_signals():
                tallies = self._streams(feeds, plan, deadline, is_first) or self._recordings(feeds, plan)
        if self._interrupted and feeds.recordings:
            collection.save()
            raise SalvError("Interrupted. Run the same command again to go on from here.")
        new = collection.settle()
        labels = [label.name for label in answers.survey.labels]
        annotations = write_annotations(collection, labels, answers.checks)
        sheet = write_sheet(collection, answers.checks)
        self.report += describe_haul(collection, tallies, new, annotations, sheet)
        goes_on = bool(feeds.streams) and not (reached or self._interrupted) and time.monotonic() < deadline
        with self._tolerating(goes_on):
            self.report += self._desk.deliver()
        return goes_on

    @contextmanager
    def _tolerating(self, will_retry: bool) -> Iterator[None]:
        try:
            yield
        except SalvError as error:
            if not will_retry:
                raise
            self.report.append(f"{error} SALV goes on, and tries again in an hour.")

    def _plan(self, answers: Answers) -> Plan:
        wishes, record = self._wishes, self._collection.record
        held_back = max(1, round(_HELD_BACK_SHARE * wishes.frames)) if wishes.frames else _USUAL_HELD_BACK
        held_back = min(held_back, (wishes.frames or USUAL_FRAMES) - 1) if record.target_map else 0
        budget = Budget((wishes.frames or USUAL_FRAMES) - held_back, held_back, wishes.method.published)
        finds = [
            find.model_copy(update={"dismissed": True}) if find.name in answers.skipped else find
            for find in record.finds
        ]
        proposer, labels = answers.loop.proposer(answers.survey), [label.name for label in answers.survey.labels]
        unknown = [name for name in labels if name not in proposer.detector.known_labels]
        if unknown and (record.labels or record.project):
            self.report.append(f"The model does not know {', '.join(unknown)} yet.")
        method = replace(wishes.method, ignore=tuple(record.ignore))
        return Plan(method, budget, proposer, Dismissals.of(finds, answers.checks), labels)

    def _recordings(self, feeds: Feeds, plan: Plan) -> list[Tally]:
        digging, record = Digging(self._collection, plan, self._stop, self._progress), self._collection.record
        had = 0
        for done, (name, path) in enumerate(feeds.recordings, 1):
            if self._stop.is_set():
                break
            try:
                place = place_of_recording(record, name, path, feeds.is_alone)
            except OSError as error:
                digging.tally.notes.append(f"Passed over: {path} can't be read: {error.strerror}.")
                continue
            if self._wishes.again and place.is_done:
                place.next_number, place.is_done = 0, False
            had += place.is_done
            if not place.is_done:
                digging.recording(path, place)
            self._progress("Recordings", done, len(feeds.recordings))
        if had:
            digging.tally.notes.append(f"Recordings that were mined before: {had}. To mine them again, add --again.")
        if feeds.recordings and not (had or digging.tally.seconds or self._stop.is_set()):
            raise SalvError("\n".join(["No recording could be mined.", *digging.tally.notes]))
        return [digging.tally] if feeds.recordings else []

    def _streams(self, feeds: Feeds, plan: Plan, deadline: float, is_first: bool) -> list[Tally]:
        if not feeds.streams:
            return []
        diggings = [Digging(self._collection, plan, self._stop, self._progress) for _ in feeds.streams]
        places = [place_of_stream(self._collection.record, address) for address in feeds.streams]
        with ThreadPoolExecutor(len(diggings)) as pool:
            jobs = [
                pool.submit(digging.stream, address, place, is_first)
                for digging, address, place in zip(diggings, feeds.streams, places, strict=True)
            ]
            wait(jobs, min(SPELL_S, max(0, deadline - time.monotonic())), FIRST_EXCEPTION)
            self._stop.set()
        for job in jobs:
            job.result()
        return [digging.tally for digging in diggings]

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        """Ctrl-C is how a stream's mining ends, so it must lose nothing. A second one ends it at once."""

        def stop(number: int, _: object) -> None:
            self._interrupted = True
            self._stop.set()
            signal.signal(number, signal.SIG_DFL)

        before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
