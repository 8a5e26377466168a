"""`salv unify`: several data sets as one. Running it again goes on where it stopped, and takes in what people said."""

import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from salv.backend.context import Context
from salv.backend.targets import CVAT, LABEL_STUDIO
from salv.backend.terminal import progress_bars
from salv.backend.unify import review_files
from salv.backend.unify.confirming import MAPPING_FILE, Confirm, confirm_mapping, find_mapping
from salv.backend.unify.projects import open_project, project_named
from salv.backend.unify.review import MOST_QUESTIONS, Review, Server
from salv.backend.unify.review_rounds import send_questions, take_answers
from salv.backend.unify.review_servers import CvatDesk, Desk, LabelStudioDesk
from salv.core.errors import SalvError
from salv.core.files import WORKSPACE, working_in, write_atomically
from salv.core.progress import Progress
from salv.corpus.dataset import DataSet, open_dataset
from salv.corpus.formats import FORMATS, format_named
from salv.detectors.jobs import Handover
from salv.detectors.model import Model
from salv.runtime.worker import run_job
from salv.workflows.uniting.filling import AWAITING, FILLED, REVIEWED, complete
from salv.workflows.uniting.mapping import LabelMap, common_labels
from salv.workflows.uniting.merging import merge
from salv.workflows.uniting.output import write_union
from salv.workflows.uniting.report import Outcome, write_report
from salv.workflows.uniting.union import Union

_MOST_SETS = 32


@dataclass(frozen=True)
class Wishes:
    """`review` is "files", or a host's name."""

    out: Path
    mapping: Path | None
    confirm: Confirm
    format: str
    review: str
    organisation: str | None


def unify(context: Context, sources: Sequence[str], wishes: Wishes, say: Callable[[Sequence[str]], None]) -> None:
    kind, folder = format_named(wishes.format), wishes.out / WORKSPACE / "union"
    _check_wishes(context, sources, wishes, folder)
    with progress_bars() as progress:
        files = {source: open_dataset(Path(source), progress) for source in sources if not project_named(source)}
    with working_in(wishes.out):
        folder.mkdir(exist_ok=True)
        with progress_bars() as progress:
            sets = _named_apart([files.get(source) or _fetch(context, source, folder, progress) for source in sources])
        for data in sets:
            boxes = sum(len(picture.boxes) for picture in data.pictures)
            counts = f"{len(data.pictures)} images, {boxes} boxes, {len(data.labels)} labels"
            say([f"{data.name}: {FORMATS[data.format].title}, {counts}.", *(f"  {note}" for note in data.notes)])
        with progress_bars() as progress:
            union = Union(sets, folder, context.base, progress)
            mapping, is_confirmed = find_mapping(union, wishes.mapping, wishes.out, folder)
        if not is_confirmed:
            mapping = confirm_mapping(union, mapping, wishes.confirm, wishes.out, folder)
        with progress_bars() as progress:
            union.report_to(progress)
            report = _unite(context, union, sets, mapping, replace(wishes, format=kind), folder, progress)
    say(report)


def _check_wishes(context: Context, sources: Sequence[str], wishes: Wishes, folder: Path) -> None:
    """Find what is wrong before minutes of training."""
    out = wishes.out
    paths = [Path(source).resolve() for source in sources if not project_named(source)]
    if len(sources) > _MOST_SETS or len({*paths, *filter(project_named, sources)}) < len(sources):
        raise SalvError(f"Name up to {_MOST_SETS} data sets, each once.")
    if out.exists() and not folder.exists() and not (out.is_dir() and set(out.iterdir()) <= {out / MAPPING_FILE}):
        raise SalvError(f"{out} exists already, and is not from `salv unify`. Name a new folder with --out.")
    if any(path.is_relative_to(out.resolve()) for path in paths):
        raise SalvError(f"{out} holds one of the data sets, and would be overwritten. Name another folder with --out.")
    if wishes.mapping and not wishes.mapping.is_file():
        raise SalvError(f"--map names {wishes.mapping}, which is not a file.")
    if wishes.review not in ("files", LABEL_STUDIO, CVAT):
        raise SalvError(f"--review must be files, {LABEL_STUDIO} or {CVAT}.")
    if wishes.review != "files":
        context.cvat.get("users/self") if wishes.review == CVAT else context.api.get("api/current-user/whoami")


def _fetch(context: Context, source: str, folder: Path, progress: Progress) -> DataSet:
    target = project_named(source)
    assert target
    return open_project(context, target, folder / "projects", progress)


def _named_apart(sets: Sequence[DataSet]) -> list[DataSet]:
    seen: Counter[str] = Counter()
    named = []
    for data in sets:
        name = data.name.encode(errors="replace").decode()
        seen[name.casefold()] += 1
        named.append(replace(data, name=name + (f" {seen[name.casefold()]}" if seen[name.casefold()] > 1 else "")))
    return named


def _unite(
    context: Context,
    union: Union,
    sets: Sequence[DataSet],
    mapping: LabelMap,
    wishes: Wishes,
    folder: Path,
    progress: Progress,
) -> list[str]:
    out, labels, items = wishes.out, common_labels(mapping), merge(union.items, mapping, union.notes)
    names, by_key = [label.name for label in labels], {item.key: item for item in items}
    record = folder / "review.json"
    review = Review.read(record)
    review_files.read_answers(out / "review", review, names)
    sheets = {
        host: take_answers(_desk(context, host, wishes), review, server) for host, server in review.servers.items()
    }
    filling = union.fill(labels, items)
    completed, questions = complete(names, items, filling, review.all_answers())
    asked = questions[:MOST_QUESTIONS]
    review.questions |= {question.id: question for question in asked}
    review.write(record)
    review_files.write_questions(out / "review", review, asked if wishes.review == "files" else [], by_key, progress)
    where = f"Move each picture of {out / 'review/open'} into right or wrong"
    if wishes.review != "files" and asked:
        desk, server = _desk(context, wishes.review, wishes), review.servers.setdefault(wishes.review, Server())
        if server.project is None:
            server.project = desk.create(f"SALV review: {out.resolve().name}", names)
        send_questions(desk, server, review, record, asked, by_key, sheets.get(wishes.review, set()), progress)
        where = f"Open {desk.where(server.project)}"
    # It is written last, so that without it a run is known to be unfinished.
    (out / "report.html").unlink(missing_ok=True)
    annotations = write_union(out, wishes.format, names, completed, progress)

    is_changed = any(item.picture.origins != own.picture.origins for item, own in zip(items, completed, strict=True))
    final = union.train(labels, completed, "the united set")
    _hand_over(final, out / "model", folder, progress)
    after = union.score(final, items, "the united set")
    before = (
        union.score(union.train(labels, items, "a plain merge"), items, "a plain merge")
        if is_changed and after
        else after
    )
    answers = [answer for answer in review.all_answers() if answer.key in by_key]
    notes = list(union.notes.lines())
    outcome = Outcome(sets, notes, mapping, names, union.items, completed, filling, answers, before, after)
    write_report(out / "report.html", outcome)

    added = Counter(origin for item in completed for origin in item.picture.origins)
    report = [*notes, f"{annotations}: {len(completed)} images with {len(names)} labels."]
    report.append(f"Boxes added: {added[FILLED]} by a model, and {added[REVIEWED]} confirmed in review.")
    if added[AWAITING]:
        report.append(f"{added[AWAITING]} doubtful boxes await review. {where}; then run this again.")
    if (crowds := sum(len(item.picture.crowds) for item in completed)) and not FORMATS[wishes.format].holds_crowds:
        report.append(f"{FORMATS[wishes.format].title} can't mark a region as unknown, so {crowds} are not in it.")
    if means := outcome.mean_precisions():
        report.append(
            "mAP@0.5 on held-out images: {:.3f} from a plain merge, {:.3f} from the united set.".format(*means)
        )
    return [*report, f"{out / 'model'}: the detector. {out / 'report.html'}: the report."]


def _desk(context: Context, host: str, wishes: Wishes) -> Desk:
    return CvatDesk(context, wishes.organisation) if host == CVAT else LabelStudioDesk(context)


def _hand_over(model: Model, target: Path, folder: Path, progress: Progress) -> None:
    stamp = folder / "handed-over"
    if not (target.exists() and stamp.exists() and stamp.read_text() == model.folder.name):
        stamp.unlink(missing_ok=True)
        shutil.rmtree(target, ignore_errors=True)
        run_job(Handover(model.checkpoint, target), progress)
        write_atomically(stamp, model.folder.name.encode())
