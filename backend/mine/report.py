"""What `salv mine` tells the user."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from salv.backend.mine.desk import Answers
from salv.workflows.mining.collection import IMAGES, Collection, Score
from salv.workflows.mining.digging import Tally
from salv.workflows.mining.finds import Find
from salv.workflows.mining.standing import LEAST_BOXES, LEAST_FRAMES, is_reached, is_telling


def describe_standing(answers: Answers, score: Score | None, target: float | None) -> list[str]:
    version, checked = answers.loop.versions.current(), len(answers.survey.checks)
    lines = [
        f"{f'Model {version.number} is' if version else 'The base weights are'} current. Checked frames: {checked}."
    ]
    if score:
        lines.append(f"mAP@0.5 is {score.map50:.3f} on held-back frames ({score.frames}, with {score.boxes} boxes).")
    if is_reached(score, target):
        lines.append(f"The target of {target:g} is reached, so nothing more is mined.")
    elif target and not (score and is_telling(score)):
        needed = f"{LEAST_FRAMES} checked held-back frames with {LEAST_BOXES} boxes"
        lines.append(f"To judge the target of {target:g}, SALV needs {needed}. Each run adds some.")
    return lines


def describe_haul(
    collection: Collection, tallies: Sequence[Tally], new: Sequence[Find], annotations: Path, sheet: Path
) -> list[str]:
    lines = [note for tally in tallies for note in tally.notes]
    kinds = dict.fromkeys(kind for tally in tallies for kind in tally.seconds)
    if seconds := {kind: sum(tally.seconds.get(kind, 0) for tally in tallies) for kind in kinds}:
        parts = (f"{timedelta(seconds=round(length))} from a {kind} camera" for kind, length in seconds.items())
        lines.append(f"Mined {', and '.join(parts)}.")
    if zones := [zone for zone in collection.record.ignore if zone.strip().lower() != "none"]:
        lines.append(f"Ignored: {'; '.join(zones)}.")
    held = sum(find.held_back for find in new)
    lines.append(f"New frames: {len(new)}{f', {held} of them held back for testing' if held else ''}.")
    if left_out := +collection.left_out:
        lines[-1] += f" Left out: {'; '.join(f'{why}, {count}' for why, count in left_out.items())}."
        collection.left_out.clear()
    return [
        *lines,
        f"{collection.out / IMAGES}: the frames. {annotations}: their pre-labels. {sheet}: all at a glance.",
    ]
