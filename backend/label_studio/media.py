"""Getting a task's image: an upload, a local file, a cloud-storage URI, a URL, or one held in the task."""

import base64
import re
from urllib.parse import urlencode
from urllib.request import urlopen

import httpx

from salv.backend.downloads import Downloader, read_body, without_secrets
from salv.backend.label_studio.api import Api, ApiError
from salv.backend.settings import Settings
from salv.core.errors import SalvError
from salv.core.frames import Pixels
from salv.core.images import decode_image

# The only paths that a task can make SALV call with its token.
_MEDIA_PATH = re.compile(
    r"/(data/upload/.+|data/local-files/?|storage-data/uploaded/?|(tasks|projects)/\d+/(resolve|presign)/?"
    r"|static/samples/.+)"
)
_LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "::1", "0.0.0.0"})


class Media:
    def __init__(self, settings: Settings, api: Api | None) -> None:
        self._api = api
        self._downloader = Downloader(settings.allowed_hosts.split(","))

    def image(self, task_id: int, location: str) -> Pixels:
        try:
            return decode_image(self._fetch(task_id, location), "its file")
        except (SalvError, httpx.InvalidURL, ValueError, OSError) as error:
            raise SalvError(f"The image of task {task_id} can't be read: {error}") from error

    def _fetch(self, task_id: int, location: str) -> bytes:
        if not location:
            raise SalvError("its data has nothing under the key that the <Image> tag names.")
        if location.startswith("data:"):
            with urlopen(location) as inline:
                return bytes(inline.read())
        url = httpx.URL(location)
        if url.scheme not in ("", "http", "https"):
            query = urlencode({"fileuri": base64.urlsafe_b64encode(location.encode())})
            remedy = "Add a source storage for its bucket under Settings > Cloud Storage."
            return self._from_label_studio(f"tasks/{task_id}/resolve/?{query}", remedy)
        if path := self._own_path(url):
            remedy = (
                "Label Studio needs LOCAL_FILES_SERVING_ENABLED=true, and a Local files storage that covers the file."
                if "local-files" in path
                else "The file may have been deleted from Label Studio."
            )
            return self._from_label_studio(path, remedy)
        return self._downloader.get(url)

    def _own_path(self, url: httpx.URL) -> str | None:
        """Return the path under LABEL_STUDIO_URL, if this is one of Label Studio's own files.

        Label Studio calls itself localhost, which from another machine or container it is not.
        """
        home = self._api.url if self._api else None
        ours = home and (url.host, url.port) == (home.host, home.port)
        prefix = home.path.rstrip("/") if home and url.path.startswith(home.path) else ""
        is_media = _MEDIA_PATH.fullmatch(url.path.removeprefix(prefix)) and ".." not in url.path.split("/")
        if is_media and (ours or not url.host or url.host in _LOOPBACK_NAMES):
            return url.raw_path.decode().removeprefix(prefix).lstrip("/")
        if not url.host:
            raise SalvError(f"{without_secrets(url)} is neither a URL nor a file that Label Studio serves.")
        return None

    def _from_label_studio(self, path: str, remedy: str) -> bytes:
        if self._api is None:
            raise SalvError("it is kept by Label Studio, so SALV needs LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY.")
        try:
            reply = self._api.request("GET", path, stream=True)
        except ApiError as error:
            raise SalvError(f"{error} {remedy}" if error.status != httpx.codes.UNAUTHORIZED else error) from error
        try:
            if reply.has_redirect_location:
                return self._downloader.get(reply.url.join(reply.headers["location"]))
            return read_body(reply, "its file")
        except httpx.HTTPError as error:
            raise SalvError(f"the download broke off ({error}).") from error
        finally:
            reply.close()
