"""SALV as a model class for teams that run the `label-studio-ml` package in place of `salv serve`."""

import threading
from functools import cache
from typing import Any

from label_studio_ml.model import LabelStudioMLBase

from salv.backend.label_studio.protocol import Protocol
from salv.backend.service import start_service
from salv.backend.settings import load_settings

_starting = threading.Lock()


@cache
def _started() -> Protocol:
    return Protocol(*start_service(load_settings()))


def _protocol() -> Protocol:
    """The package builds a model object for each request, and may fork after importing this module."""
    with _starting:
        return _started()


class SalvModel(LabelStudioMLBase):  # type: ignore[misc]
    """Takes its settings from the environment. Run one worker process: it holds SALV's jobs too."""

    def get(self, key: str) -> Any:
        if key == "model_version" and self.label_config:
            return _protocol().version(self.project_id, self.label_config)
        return super().get(key)

    def predict(self, tasks: list[dict[str, Any]], context: Any = None, **kwargs: Any) -> list[Any]:
        predictions = _protocol().predict(self.project_id, self.label_config, tasks, (context or {}).get("result"))
        return [prediction or [] for prediction in predictions]

    def fit(self, event: str, data: dict[str, Any], **kwargs: Any) -> None:
        """Return at once. Training runs in the background, when a round is complete or someone asked for it."""
        _protocol().event(event, int(self.project_id))
