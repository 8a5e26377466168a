"""`salv doctor`: following one real task from Label Studio to SALV and back."""

import time
from collections.abc import Callable, Iterator
from functools import cached_property

from salv.backend.context import Context
from salv.backend.findings import Finding, examine
from salv.backend.home import service_is_running
from salv.backend.label_studio.config import PLAIN_BOX, parse_config
from salv.backend.label_studio.connection import check_guards, find_backend, find_webhooks
from salv.backend.label_studio.editor_frames import EditorFrames, rate_mismatch
from salv.backend.label_studio.ordering import SAMPLING, VIEW_TITLE, honours_order
from salv.backend.remote import ApiError, Json, seconds
from salv.backend.store.tables import Project
from salv.backend.targets import LABEL_STUDIO
from salv.core.errors import SalvError

_WEBHOOK_WAIT_S = 5


class Doctor:
    def __init__(self, context: Context, remote_id: int, url: str) -> None:
        self._context = context
        self._id = remote_id
        self._url = url
        self._reconnect = f"Run `salv connect label-studio --project {remote_id}`."

    def examine(self) -> Iterator[Finding]:
        steps: dict[str, Callable[[], str]] = {
            "token": self._token,
            "guards": self._guards,
            "labels": self._labels,
            "media": self._media,
            "backend": self._reaches_salv,
            "prediction": self._prediction,
            "webhook": self._webhook,
            "queue": self._queue,
        }
        return examine(steps)

    @cached_property
    def _remote(self) -> Json:
        return self._context.api.project(self._id)[0]

    def _stored(self) -> Project | None:
        return self._context.store.find(LABEL_STUDIO, self._id, int(seconds(self._remote["created_at"])))

    def _backend(self) -> Json | None:
        project = self._stored()
        return find_backend(self._context.api, self._id, project.connection if project else None, self._url)

    def _token(self) -> str:
        kind = "personal" if self._context.api.has_personal_token else "legacy"
        return f"The {kind} token opens {self._remote['title']!r} at {self._context.api.url}."

    def _guards(self) -> str:
        url = (self._backend() or {}).get("url", self._url)
        check_guards(self._context.api, self._id, url)
        return f"Label Studio is willing to call {url}."

    def _labels(self) -> str:
        labels = parse_config(self._remote["label_config"]).labels
        return f"Boxes are labelled {', '.join(label.name for label in labels)}."

    def _media(self) -> str:
        page = self._context.api.get(
            "api/tasks/", project=self._id, page_size=1, include="id,data", resolve_uri="false"
        )
        if not page["tasks"]:
            raise SalvError(f"The project has no tasks. Add images, or run `salv import VIDEO --project {self._id}`.")
        task = page["tasks"][0]
        config = parse_config(self._remote["label_config"])
        location = config.location(task["data"])
        if not config.is_video:
            pixels = self._context.media.image(task["id"], location)
            return f"Task {task['id']} is an image of {pixels.shape[1]}x{pixels.shape[0]}."
        with self._context.media.video(task["id"], location) as video:
            editor = EditorFrames(video.times, config.rate(task["data"]))
        mismatch = rate_mismatch(task["id"], editor.rate, editor.own_rate)
        return f"Task {task['id']} is a video of {video.length} frames. {mismatch or ''}".strip()

    def _reaches_salv(self) -> str:
        # Listing the models makes Label Studio call /health and /setup on each.
        backend = self._backend()
        if backend is None:
            raise SalvError(f"SALV is not among the project's models. {self._reconnect}")
        if backend["state"] == "DI":
            raise SalvError(
                f"Label Studio can't reach {backend['url']}. Start `salv serve`, or connect with another --url."
            )
        if backend["state"] == "ER":
            raise SalvError(
                f"SALV refuses Label Studio ({backend['error_message']}). Has the password changed? {self._reconnect}"
            )
        if self._stored() is None or not service_is_running(self._context.settings.home):
            raise SalvError(
                f"The service at {backend['url']} does not use {self._context.settings.home}. Set SALV_HOME as it does."
            )
        if not self._remote["show_collab_predictions"] or self._remote["model_version"] != backend["title"]:
            raise SalvError(
                f"The project's model_version is {self._remote['model_version']!r}, or pre-labelling is off, so "
                f"annotators are not shown SALV's boxes. {self._reconnect}"
            )
        if PLAIN_BOX in self._remote["label_config"] and not backend["is_interactive"]:
            raise SalvError(f"SALV is not marked as interactive, so a drawn box gets no class. {self._reconnect}")
        return f"Label Studio reaches SALV, and shows its version {backend['model_version']}."

    def _prediction(self) -> str:
        backend, started_at = self._backend(), time.time()
        assert backend
        try:
            reply = self._context.api.post(f"api/ml/{backend['id']}/predict/test", params={"random": "true"})
        except ApiError as error:
            raise SalvError(f"SALV's /predict failed; `salv status` and the service's log say why. {error}") from error
        project = self._stored()
        assert project
        [prediction] = reply["response"]
        if not prediction:
            media = self._context.store.activities(project.id).get("media")
            if media and media.started_at >= started_at:
                raise SalvError(f"{media.problem} The settings of `salv serve` are the ones that count.")
            raise SalvError("SALV did not answer in time. It may still be preparing its model, or tracking: try again.")
        config, count = parse_config(self._remote["label_config"]), len({part["id"] for part in prediction["result"]})
        found, labels = (
            f"Task {reply['task']['id']} gets {count} {'tracks' if config.is_video else 'boxes'}.",
            config.labels,
        )
        if unknown := [label.name for label in labels if label.name not in (project.known_labels or [])]:
            found += (
                f" The model has no class for {', '.join(unknown)}, and proposes none until frames are checked. If "
                'it knows one by another name, say so: <Label value="Vehicle" predicted_values="car,truck"/>.'
            )
        return found

    def _webhook(self) -> str:
        backend, started_at = self._backend(), time.time()
        if not any(hook["is_active"] for hook in find_webhooks(self._context.api, self._id, backend)):
            raise SalvError(f"The project has no active webhook to SALV, so SALV hears of work late. {self._reconnect}")
        # An update that changes nothing still sends an event.
        self._context.api.patch(f"api/projects/{self._id}/")
        while time.time() < started_at + _WEBHOOK_WAIT_S:
            if (project := self._stored()) and project.heard_at >= started_at:
                return "An event reached SALV."
            time.sleep(0.2)
        raise SalvError(f"No event reached SALV; the webhook may lack the password. {self._reconnect}")

    def _queue(self) -> str:
        project = self._stored()
        assert project
        if problems := [
            a.problem for k, a in self._context.store.activities(project.id).items() if a.problem and k != "media"
        ]:
            raise SalvError(f"The service reports: {problems[0]}")
        if parse_config(self._remote["label_config"]).is_video:
            return "Videos are served in Label Studio's own order."
        if project.connection and project.connection["view"]:
            return f"This Label Studio ignores the order in 'Label All Tasks'. Use the tab {VIEW_TITLE!r}."
        if not project.connection or self._remote["sampling"] != SAMPLING or not honours_order(self._context.api):
            raise SalvError(f"'Label All Tasks' does not follow SALV's order. {self._reconnect}")
        return f"'Label All Tasks' follows {project.selector}."
