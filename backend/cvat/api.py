"""CVAT's REST API, through cvat-sdk's client.

Replies stay plain JSON: the SDK's models fit one release of the server, and refuse the fields of others.
"""

import copy
import io
import json
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import urllib3
from cvat_sdk.api_client import ApiClient, ApiException, Configuration

from salv.backend.remote import ApiError, Json, remedy_for
from salv.backend.settings import Settings
from salv.core.errors import SalvError

# Later servers allow no more.
PAGE_SIZE = 500
_TIMEOUTS_S = (5, 120)
_CONNECTIONS = 16
# CVAT answers 429 or 503 while it makes a chunk. Only reading is repeated: a second `create` would double the boxes.
_RETRY = urllib3.Retry(
    total=4,
    redirect=False,
    allowed_methods=["GET"],
    status_forcelist=[429, 502, 503, 504],
    backoff_factor=0.3,
    raise_on_status=False,
)


class Api:
    """Takes paths only, and follows no redirect, so the token can't reach any other server."""

    def __init__(self, settings: Settings) -> None:
        if not (settings.cvat_url and settings.cvat_access_token):
            raise SalvError(
                "Set CVAT_URL to CVAT's address, and CVAT_ACCESS_TOKEN to a token from Profile > Security that is "
                "not read-only."
            )
        self.url = urllib3.util.parse_url(str(settings.cvat_url))._replace(auth=None).url.rstrip("/")
        token = settings.cvat_access_token.get_secret_value().strip()
        if not (token.isascii() and token.isprintable()):
            raise SalvError("CVAT_ACCESS_TOKEN holds characters that no token has. Copy it again.")
        configuration = Configuration(host=self.url, access_token=token)
        configuration.retries, configuration.connection_pool_maxsize = _RETRY, _CONNECTIONS
        self._client = ApiClient(configuration)
        self._context: Json = {}

    def within(self, organisation: str) -> "Api":
        """Outside an organisation's context its lists are empty, and its issues are refused."""
        api = copy.copy(self)
        api._context = {"org": organisation}
        return api

    def get(self, path: str, **query: Any) -> Any:
        return json.loads(self.send("GET", path, query))

    def post(self, path: str, body: Json | None = None) -> Any:
        return json.loads(self.send("POST", path, {}, body))

    def upload(self, path: str, fields: Json, files: Sequence[io.BytesIO]) -> Any:
        parts = {f"client_files[{place}]": file for place, file in enumerate(files)}
        return json.loads(self.send("POST", path, {}, fields | parts))

    def patch(self, path: str, body: Json, **query: Any) -> None:
        self.send("PATCH", path, query, body)

    def delete(self, path: str) -> None:
        """What is gone already is no error."""
        try:
            self.send("DELETE", path, {})
        except ApiError as error:
            if error.status != 404:
                raise

    def pages(self, path: str, **query: Any) -> Iterator[Json]:
        """Go by number, since behind a proxy the address in `next` may be wrong."""
        for page in count(1):
            reply = self.get(path, **{"sort": "id", "page_size": PAGE_SIZE, "page": page, **query})
            yield from reply["results"]
            if not reply["next"]:
                return

    def send(self, method: str, path: str, query: Json, body: Json | None = None) -> bytes:
        is_form = body is not None and any(isinstance(value, io.IOBase) for value in body.values())
        try:
            _, reply = self._client.call_api(
                f"/api/{path}",
                method,
                query_params=list((self._context | query).items()),
                header_params={"Content-Type": "multipart/form-data"} if is_form else {},
                body=body,
                auth_settings=["accessTokenAuth"],
                _parse_response=False,
                _check_status=False,
                _request_timeout=_TIMEOUTS_S,
            )
            content: bytes = reply.data
        except (urllib3.exceptions.HTTPError, ApiException) as error:
            cause = getattr(error, "reason", None) or error
            remedy = remedy_for(cause, "Check that it runs, and CVAT_URL.")
            raise SalvError(f"CVAT can't be reached at {self.url}. {remedy} ({cause})") from error
        status, is_page = reply.status, "text/html" in reply.headers.get("content-type", "")
        if status == 401:
            raise ApiError("CVAT refuses CVAT_ACCESS_TOKEN. It may have expired, or been revoked.", status)
        if 300 <= status < 400:
            raise ApiError(f"{self.url} redirects elsewhere. Set CVAT_URL to the final address.", status)
        if is_page and status < 300:
            raise SalvError(f"{self.url} is not CVAT's API. CVAT_URL is the address without /projects or /tasks.")
        if status >= 400:
            detail = "" if is_page else content[:500].decode(errors="replace")
            raise ApiError(f"CVAT answers {status} to {method} /api/{path}. {detail}".strip(), status)
        return content
