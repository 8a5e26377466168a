"""`salv annotate`: one round of the loop on files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from salv.backend.files_host import FilesHost
from salv.backend.settings import Settings
from salv.backend.slips import describe_slips, write_slips
from salv.backend.sources import Clip, open_source
from salv.classifiers.card import Card
from salv.core.costs import Costs
from salv.core.errors import SalvError
from salv.core.files import WORKSPACE, digest, working_in
from salv.core.labels import MAX_LABELS, Label, fold
from salv.core.progress import Progress
from salv.core.stored import Stored
from salv.core.zones import parse_zones
from salv.corpus.formats import FORMATS, format_named
from salv.selectors.catalogue import selector_named
from salv.workflows.base_model import Base
from salv.workflows.exclusions import Exclusions
from salv.workflows.export import Choices, Footage, export
from salv.workflows.final_labels import Labelled
from salv.workflows.loop import Loop
from salv.workflows.preview import write_preview

_ROUND_FILE, CHECKED_COPY = "round.json", "checked.json"


class Round(Stored):
    """What the last round was given, so that `salv export` needs only the folder. `source` is a file URI."""

    source: str
    labels: str
    footage: str
    tracking: bool
    costs: Costs
    checked: bool
    preview: bool
    output: str = "coco"

    @classmethod
    def read(cls, out: Path) -> "Round | None":
        return cls.find(out / WORKSPACE / _ROUND_FILE)

    def write(self, out: Path) -> None:
        self.save(out / WORKSPACE / _ROUND_FILE)


@dataclass(frozen=True)
class Wishes:
    count: int
    selector: str
    tracking: bool
    preview: bool
    format: str
    ignore: Sequence[str] = ()


def annotate(
    settings: Settings, source: Path, labels: str, out: Path, checked: Path | None, wishes: Wishes, progress: Progress
) -> list[str]:
    """Run the round, and return what to tell the user."""
    selector = selector_named(wishes.selector)
    if out.exists() and not out.is_dir():
        raise SalvError(f"--out names {out}, which is not a folder.")
    frames = open_source(source)
    if wishes.preview and not isinstance(frames, Clip):
        raise SalvError(f"--preview needs a video, and {source} is not one.")
    if wishes.preview and source.resolve() == (out / "preview.mp4").resolve():
        raise SalvError(f"--preview would overwrite {source}. Name another folder with --out.")
    kind = format_named(wishes.format)
    host, outputs = FilesHost(frames, parse_labels(labels), checked, out, kind), FORMATS[kind].outputs
    last, preview = Round.read(out), out / "preview.mp4"
    if not (last and last.output == kind) and (taken := next((n for n in outputs if (out / n).is_dir()), None)):
        raise SalvError(f"{out / taken} exists already, and would be replaced. Move it, or name another --out.")
    if checked and any(_holds(checked, out / name) or _holds(out / name, checked) for name in outputs):
        raise SalvError(
            f"--checked names {checked}, which this run would overwrite. "
            "Save the frames that you checked, and only those, under another name."
        )
    given = Round(
        source=source.absolute().as_uri(),
        labels=labels,
        footage=digest(list(frames.names)),
        tracking=wishes.tracking,
        costs=settings.policy.costs,
        checked=bool(checked),
        preview=wishes.preview,
        output=kind,
    )
    survey = host.survey()
    firsts = {frame.media: frame for frame in frames.frames}
    zones = {media: parse_zones(wishes.ignore, frames.size(frame)) for media, frame in firsts.items()}
    with _working(settings, host, out, given, progress) as loop:
        Exclusions.add(loop.folder, zones)
        # Without --checked nothing was withdrawn: the last round's model goes on serving.
        if checked and loop.is_behind(survey):
            loop.learn()
        quality = loop.publish(selector, wishes.count)
        quality.write(out)
        slips = write_slips(out)
        host.keep_checks(loop.folder / CHECKED_COPY)
        given.write(out)

    version, proposed = loop.versions.current(), sum(int(picture.proposed.sum()) for picture in host.pictures)
    report = [
        f"{out / outputs[0]}: {len(frames.frames)} frames, {len(survey.checks)} of them checked, and "
        f"{proposed} boxes proposed by {f'model {version.number}' if version else 'the base weights'}.",
        f"{out / 'next.txt'}: {len(host.queue)} frames to check next.",
        *filter(None, [loop.versions.remark()]),
        *quality.describe(),
    ]
    if card := version and Card.read(version.model.folder):
        report.append(f"Classes: {card.summary.describe()}")
    lines = describe_slips(slips, str(out / "slips.json"))
    report += [f"{'' if place else 'Slips:':<7}{line}" for place, line in enumerate(lines)]
    if wishes.preview and isinstance(frames, Clip):
        _preview(frames, host, preview, progress)
        report.append(f"{preview}: the video with its boxes.")
    elif last and last.preview and source.resolve() != preview.resolve():
        preview.unlink(missing_ok=True)
    if last and last.checked and last.footage == given.footage and not checked:
        report.append("The last round had --checked, and this one has not: pass it again to get those frames back.")
    known = loop.proposer(survey).detector.known_labels
    if unknown := [label.name for label in survey.labels if label.name not in known]:
        report.append(f"The model does not know {', '.join(unknown)} yet. Check some frames and pass --checked.")
    return report


def _holds(folder: Path, path: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def export_folder(settings: Settings, folder: Path, choices: Choices, progress: Progress) -> list[str]:
    """Export what the last round in an output folder left."""
    last, again = Round.read(folder), f"Run `salv annotate` again with --out {folder}."
    if last is None:
        raise SalvError(f"{folder} holds no finished round. Name the --out folder of `salv annotate`.")
    source = Path(url2pathname(urlsplit(last.source).path))
    if not source.exists():
        raise SalvError(f"{source} has been moved or deleted. {again}")
    frames = open_source(source)
    if digest(list(frames.names)) != last.footage:
        raise SalvError(f"{source} has changed since the last round, so its boxes may not fit. {again}")
    checked = folder / WORKSPACE / CHECKED_COPY if last.checked else None
    host = FilesHost(frames, parse_labels(last.labels), checked, folder)
    times = dict.fromkeys(frames.clips, frames.video.times) if isinstance(frames, Clip) else {}
    with _working(settings, host, folder, last, progress) as loop:
        return export(host, loop, Footage(frames.names, times.__getitem__), choices, progress)


@contextmanager
def _working(settings: Settings, host: FilesHost, out: Path, given: Round, progress: Progress) -> Iterator[Loop]:
    base = Base(settings.home, settings.weights, settings.classifier_weights)
    with working_in(out) as folder:
        yield Loop(host, folder, base, replace(settings.policy, tracking=given.tracking, costs=given.costs), progress)


def _preview(clip: Clip, host: FilesHost, path: Path, progress: Progress) -> None:
    labelled = {
        f: Labelled(p.boxes, p.proposed, "checked" if p.checked else "proposed")
        for f, p in zip(clip.frames, host.pictures, strict=True)
    }
    write_preview(path, labelled, host.read, clip.video.times, progress)


def parse_labels(text: str) -> list[Label]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if not 0 < len(names) <= MAX_LABELS:
        raise SalvError(f"--labels needs 1 to {MAX_LABELS} names with commas between them, such as car,person.")
    if len({fold(name) for name in names}) < len(names):
        raise SalvError(f"--labels names one label twice: {text}.")
    return [Label(name) for name in names]
