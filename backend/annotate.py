"""`salv annotate`: one round of the loop on files."""

from pathlib import Path

from filelock import FileLock, Timeout

from salv.backend.files_host import FilesHost
from salv.backend.settings import Settings
from salv.backend.sources import open_source
from salv.core.errors import SalvError
from salv.core.labels import MAX_LABELS, Label, fold
from salv.core.progress import Progress
from salv.selectors.catalogue import selector_named
from salv.workflows.base_model import Base
from salv.workflows.loop import Loop

WORKSPACE = ".salv"


def annotate(
    settings: Settings,
    source: Path,
    labels: str,
    out: Path,
    checked: Path | None,
    count: int,
    selector_name: str,
    tracking: bool,
    progress: Progress,
) -> list[str]:
    """Run the round, and return what to tell the user."""
    selector = selector_named(selector_name)
    if out.exists() and not out.is_dir():
        raise SalvError(f"--out names {out}, which is not a folder.")
    frames = open_source(source)
    host = FilesHost(frames, parse_labels(labels), checked, out)
    if checked and checked.resolve() == (out / "annotations.json").resolve():
        raise SalvError(
            f"--checked names {checked}, which this run would overwrite. "
            "Save the frames that you checked, and only those, under another name."
        )
    base = Base(settings.home, settings.weights, settings.classifier_weights)
    loop = Loop(host, out / WORKSPACE, base, progress, tracking)
    survey = host.survey()
    try:
        with FileLock(out / WORKSPACE / ".lock", blocking=False):
            # Without --checked nothing was withdrawn: the last round's model goes on serving.
            if checked and loop.is_behind(survey):
                loop.learn()
            loop.publish(selector, count)
    except Timeout as error:
        raise SalvError(f"Another salv annotate is working in {out}.") from error

    version = loop.versions.current()
    report = [
        f"{out / 'annotations.json'}: {len(frames.frames)} frames, {len(survey.checks)} of them checked, and "
        f"{host.proposed_boxes} boxes proposed by {f'model {version.number}' if version else 'the base weights'}.",
        f"{out / 'next.txt'}: {len(host.queue)} frames to check next.",
    ]
    known = loop.proposer(survey).detector.known_labels
    if unknown := [label.name for label in survey.labels if label.name not in known]:
        report.append(f"The model does not know {', '.join(unknown)} yet. Check some frames and pass --checked.")
    return report


def parse_labels(text: str) -> list[Label]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if not 0 < len(names) <= MAX_LABELS:
        raise SalvError(f"--labels needs 1 to {MAX_LABELS} names with commas between them, such as car,person.")
    if len({fold(name) for name in names}) < len(names):
        raise SalvError(f"--labels names one label twice: {text}.")
    return [Label(name) for name in names]
