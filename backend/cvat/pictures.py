"""A connected project's current model, for single pictures that CVAT's own tools bring."""

import numpy as np

from salv.backend.context import Context
from salv.backend.cvat.host import CvatHost
from salv.backend.targets import CVAT, find_target
from salv.core.frames import Pixels


class PictureModel:
    """It needs no access to CVAT."""

    def __init__(self, context: Context, project: int | None, task: int | None) -> None:
        target = find_target(context.settings, context.store, CVAT, project, task)
        host = CvatHost(context, target.stored(context.settings, context.store))
        self.labels = list(host.labels.names.values())
        self._proposer = host.loop.proposer(host.survey())

    def boxes(self, pixels: Pixels, threshold: float | None) -> list[tuple[list[float], str, float]]:
        """Return corners in pixels, label and score."""
        scale = np.tile(pixels.shape[1::-1], 2)
        found = self._proposer.propose_picture(pixels, threshold).rows()
        return [((scale * xyxyn).round(2).tolist(), label, score) for xyxyn, label, score in found]
