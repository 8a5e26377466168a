"""Label Studio's REST API, with either kind of token."""

import json
import threading
import time
from collections.abc import Iterator
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from salv.backend.remote import ApiError, Json, ProjectGoneError, remedy_for
from salv.backend.settings import Settings
from salv.core.errors import SalvError

# An access token lasts 300 s unless the server says otherwise; a refusal renews it too.
_RENEW_AFTER_S = 240
_PAUSES_BETWEEN_TRIES_S = (0.5, 2)
_TASKS_A_PAGE = 500
# One list filters the fields of tasks and of their annotations. It leaves out predictions, which pile up.
_TASK_FIELDS = (
    "id,data,annotations,result,was_cancelled,ground_truth,lead_time,parent_prediction,completed_by,updated_by,"
    "created_at,updated_at"
)


class Api:
    """Takes paths only, and follows no redirect, so the token can't reach any other server."""

    def __init__(self, settings: Settings) -> None:
        if not (settings.label_studio_url and settings.label_studio_api_key):
            raise SalvError(
                "Set LABEL_STUDIO_URL to Label Studio's address, and LABEL_STUDIO_API_KEY to a token from its "
                "Account & Settings page."
            )
        self.url = httpx.URL(str(settings.label_studio_url).rstrip("/") + "/").copy_with(userinfo=b"")
        self._token = settings.label_studio_api_key.get_secret_value().strip()
        if not (self._token.isascii() and self._token.isprintable()):
            raise SalvError("LABEL_STUDIO_API_KEY holds characters that no token has. Copy it again.")
        self._client = httpx.Client(timeout=httpx.Timeout(120, connect=5))
        self._access: tuple[str, float] | None = None
        self._renewing = threading.Lock()

    @property
    def has_personal_token(self) -> bool:
        """A personal token is a JSON Web Token; a legacy one is plain hexadecimal."""
        return self._token.count(".") == 2

    def get(self, path: str, **params: Any) -> Any:
        return self._json(self.request("GET", path, params=params))

    def post(self, path: str, body: Any = None, **options: Any) -> Any:
        return self._json(self.request("POST", path, json=body, **options))

    def patch(self, path: str, **fields: Any) -> Any:
        return self._json(self.request("PATCH", path, json=fields))

    def delete(self, path: str) -> None:
        try:
            self.request("DELETE", path)
        except ApiError as error:
            if error.status != httpx.codes.NOT_FOUND:
                raise

    def project(self, project_id: int) -> tuple[Json, float]:
        """Return a project, and the time on Label Studio's clock, rounded down to a second."""
        try:
            reply = self.request("GET", f"api/projects/{project_id}/")
        except ApiError as error:
            if error.status == httpx.codes.NOT_FOUND:
                raise ProjectGoneError(f"{self.url} has no project {project_id}. {self._list_projects()}") from error
            raise
        date = reply.headers.get("date")
        return self._json(reply), parsedate_to_datetime(date).timestamp() if date else time.time()

    def _list_projects(self) -> str:
        try:
            projects = self.get("api/projects/", page_size=10)["results"]
        except ApiError as error:
            if error.status != httpx.codes.NOT_FOUND:
                raise
            raise SalvError(f"{self.url} is not Label Studio's front page. Check LABEL_STUDIO_URL.") from error
        return f"This token sees: {', '.join('{id} ({title})'.format(**project) for project in projects) or 'none'}."

    def tasks(self, project_id: int, changed_since: datetime | None = None) -> Iterator[list[Json]]:
        """Yield pages of tasks with their annotations. Paging by id misses nothing when tasks come and go."""
        last_id = 0
        while True:
            conditions = [condition("id", "greater", "Number", last_id)]
            if changed_since:
                conditions.append(
                    condition("updated_at", "greater", "Datetime", f"{changed_since:%Y-%m-%dT%H:%M:%S.%fZ}")
                )
            query = {"filters": {"conjunction": "and", "items": conditions}, "ordering": ["tasks:id"]}
            page = self.get(
                "api/tasks/",
                project=project_id,
                page_size=_TASKS_A_PAGE,
                query=json.dumps(query),
                fields="all",
                include=_TASK_FIELDS,
                resolve_uri="false",
            )
            if page["tasks"]:
                yield page["tasks"]
            # The server may hold a page to fewer tasks than were asked for.
            if len(page["tasks"]) >= page["total"] or not page["tasks"]:
                return
            last_id = page["tasks"][-1]["id"]

    def request(self, method: str, path: str, stream: bool = False, **options: Any) -> httpx.Response:
        """Raise on any refusal. With `stream`, the caller closes the reply, and handles a redirect."""
        # A busy Label Studio on SQLite answers 500. A POST is not repeated, since it may have worked.
        pauses = list(() if method == "POST" else _PAUSES_BETWEEN_TRIES_S)
        renewed = not self.has_personal_token
        while True:
            reply = self._send(method, path, stream, headers={"Authorization": self._authorization()}, **options)
            if reply.is_success or (stream and reply.has_redirect_location):
                return reply
            reply.read()
            if reply.status_code == httpx.codes.UNAUTHORIZED and not renewed:
                self._access, renewed = None, True
            elif reply.is_server_error and pauses:
                time.sleep(pauses.pop(0))
            else:
                raise self._refusal(reply)

    def _send(self, method: str, path: str, stream: bool, **options: Any) -> httpx.Response:
        try:
            request = self._client.build_request(method, f"{self.url}{path}", **options)
            return self._client.send(request, stream=stream)
        except httpx.HTTPError as error:
            remedy = remedy_for(error, "Check that it runs, and LABEL_STUDIO_URL.")
            raise SalvError(f"Label Studio can't be reached at {self.url} ({error}). {remedy}") from error

    def _authorization(self) -> str:
        if not self.has_personal_token:
            return f"Token {self._token}"
        with self._renewing:
            access = self._access
            if not access or time.monotonic() - access[1] > _RENEW_AFTER_S:
                reply = self._send("POST", "api/token/refresh/", False, json={"refresh": self._token})
                if not reply.is_success:
                    raise self._refusal(reply)
                access = self._access = self._json(reply)["access"], time.monotonic()
            return f"Bearer {access[0]}"

    def _json(self, reply: httpx.Response) -> Any:
        try:
            return reply.json() if reply.content else None
        except ValueError as error:
            raise SalvError(f"{self.url} does not answer as Label Studio does. Check LABEL_STUDIO_URL.") from error

    def _refusal(self, reply: httpx.Response) -> ApiError:
        status = reply.status_code
        if status == httpx.codes.UNAUTHORIZED:
            cause = "has expired, or was revoked" if self.has_personal_token else "is wrong, or legacy tokens are off"
            return ApiError(
                f"Label Studio refuses the token in LABEL_STUDIO_API_KEY: it {cause}. "
                "Make a personal access token under Account & Settings.",
                status,
            )
        if reply.has_redirect_location:
            return ApiError(f"{self.url} redirects elsewhere. Set LABEL_STUDIO_URL to the final address.", status)
        detail = ""
        if reply.headers.get("content-type", "").startswith("application/json"):
            body = self._json(reply)
            detail = str(
                body.get("validation_errors") or body.get("detail") or body if isinstance(body, dict) else body
            )
        call = f"{reply.request.method} {reply.request.url.path}"
        return ApiError(f"Label Studio answers {status} to {call}. {detail[:500]}".strip(), status)


def condition(column: str, operator: str, kind: str, value: Any) -> Json:
    """Return one filter of the Data Manager."""
    return {"filter": f"filter:tasks:{column}", "operator": operator, "type": kind, "value": value}
