"""The labels that a project ends with: people's where they gave them, and proposals elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from salv.core.boxes import Boxes, iou
from salv.core.errors import SalvError
from salv.core.frames import Frame
from salv.core.survey import Survey
from salv.detectors.inference import SAME_OBJECT_IOU
from salv.workflows.proposer import Proposer


@dataclass(frozen=True)
class Labelled:
    """A frame is "checked" only if it is for every label and everywhere. `proposed` holds one flag a box."""

    boxes: Boxes
    proposed: NDArray[np.bool_]
    status: Literal["checked", "partly checked", "submitted", "proposed"]


def final_labels(
    survey: Survey, proposer: Proposer, submitted: Mapping[Frame, Boxes], frames: Sequence[Frame], checked_only: bool
) -> dict[Frame, Labelled]:
    """`submitted` are the frames of tracks that a person has handed in, which no model may replace.

    Frames that were skipped, or can't be read, are left out.
    """
    names = {label.name for label in survey.labels}

    def is_whole(frame: Frame) -> bool:
        check = survey.checks.get(frame)
        return check is not None and names <= check.labels and not len(check.unknown)

    wanted = [f for f in frames if is_whole(f) or not (checked_only or (f in survey.passed and f not in survey.checks))]
    needing = [frame for frame in wanted if frame not in submitted and not is_whole(frame)]
    if needing and (unknown := sorted(names - proposer.detector.known_labels)):
        raise SalvError(
            f"The model does not know {', '.join(unknown)}, so those would be missing from every unchecked frame. "
            "Check some frames and train first."
        )
    # Checked frames are proposed too, for their track ids.
    unsettled = [frame for frame in wanted if frame not in submitted]
    tracked = {frame: seen.boxes for frame, seen in proposer.propose(unsettled).items()} if needing else {}
    detected = proposer.propose_alone([frame for frame in needing if frame in survey.checks])

    found = {}
    for frame in wanted:
        check = survey.checks.get(frame)
        if check is None:
            if (boxes := submitted.get(frame, tracked.get(frame))) is None:
                continue
            own, more = Boxes.of(), boxes
        elif frame in submitted:
            own, more = check.boxes, submitted[frame][~np.isin(submitted[frame].tracks, check.boxes.tracks)]
        else:
            own, more = tracked.get(frame, check.boxes), detected[frame].boxes if frame in detected else Boxes.of()
            taken = iou(more.xyxyn, own.xyxyn).max(1, initial=0) >= SAME_OBJECT_IOU
            more = more[~np.isin(more.labels, list(check.labels)) & ~taken]
        own, more = (boxes[np.isin(boxes.labels, list(names))] for boxes in (own, more))
        boxes, proposed = Boxes.join([own, more]), np.arange(len(own) + len(more)) >= len(own)
        if check:
            found[frame] = Labelled(boxes, proposed, "checked" if is_whole(frame) else "partly checked")
        else:
            found[frame] = Labelled(boxes, proposed, "submitted" if frame in submitted else "proposed")
    return found
