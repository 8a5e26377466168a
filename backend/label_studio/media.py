"""Getting a task's image or video: an upload, a local file, a cloud-storage URI, a URL, or one held in the task."""

import base64
import io
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import httpx

from salv.backend.downloads import Downloader, Sink, without_secrets
from salv.backend.label_studio.api import Api
from salv.backend.remote import ApiError
from salv.backend.settings import Settings
from salv.core.errors import SalvError
from salv.core.frames import Pixels
from salv.core.images import MAX_IMAGE_BYTES, decode_image
from salv.core.video import Video

# The only paths that a task can make SALV call with its token.
_MEDIA_PATH = re.compile(
    r"/(data/upload/.+|data/local-files/?|storage-data/uploaded/?|(tasks|projects)/\d+/(resolve|presign)/?"
    r"|static/samples/.+)"
)
_LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "::1", "0.0.0.0"})
_MOST_IMAGE_SECONDS = 60
_MOST_VIDEO_BYTES = 32 * 2**30
_MOST_VIDEO_SECONDS = 3600


@contextmanager
def _naming(kind: str, task_id: int) -> Iterator[None]:
    try:
        yield
    except (SalvError, httpx.InvalidURL, ValueError, OSError) as error:
        raise SalvError(f"The {kind} of task {task_id} can't be read: {error}") from error


def file_name(location: str, task_id: int) -> str:
    """Return a name for people to know a task's file by, with none of a URL's secrets."""
    with suppress(httpx.InvalidURL):
        if not location.startswith("data:"):
            url = httpx.URL(location)
            return url.params.get("d", url.path).rpartition("/")[2] or f"task {task_id}"
    return f"task {task_id}"


class Media:
    def __init__(self, settings: Settings, api: Api | None) -> None:
        self._api = api
        self._home = settings.home
        self._downloader = Downloader(settings.allowed_hosts.split(","))

    def image(self, task_id: int, location: str) -> Pixels:
        content = io.BytesIO()
        with _naming("image", task_id):
            self._fetch(task_id, location, Sink(content, MAX_IMAGE_BYTES, _MOST_IMAGE_SECONDS))
            return decode_image(content.getvalue(), "its file")

    @contextmanager
    def video(self, task_id: int, location: str) -> Iterator[Video]:
        """Yield a temporary copy. It is under SALV_HOME, since the system's temporary folder may be in memory."""
        with tempfile.TemporaryDirectory(prefix=".download-", dir=self._home) as folder:
            path = Path(folder, "video")
            with _naming("video", task_id):
                with path.open("wb") as file:
                    self._fetch(task_id, location, Sink(file, _MOST_VIDEO_BYTES, _MOST_VIDEO_SECONDS))
                try:
                    video = Video(path)
                except SalvError as error:
                    raise SalvError(str(error).replace(str(path), "its file")) from error
            yield video

    def _fetch(self, task_id: int, location: str, sink: Sink) -> None:
        if not location:
            raise SalvError("its data has nothing under the key that the <Image> or <Video> tag names.")
        if location.startswith("data:"):
            with urlopen(location) as inline:
                sink.file.write(inline.read())
            return None
        url = httpx.URL(location)
        if url.scheme not in ("", "http", "https"):
            query = urlencode({"fileuri": base64.urlsafe_b64encode(location.encode())})
            remedy = "Add a source storage for its bucket under Settings > Cloud Storage."
            return self._from_label_studio(f"tasks/{task_id}/resolve/?{query}", remedy, sink)
        if path := self._own_path(url):
            remedy = (
                "Label Studio needs LOCAL_FILES_SERVING_ENABLED=true, and a Local files storage that covers the file."
                if "local-files" in path
                else "The file may have been deleted from Label Studio."
            )
            return self._from_label_studio(path, remedy, sink)
        return self._downloader.get(url, sink)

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

    def _from_label_studio(self, path: str, remedy: str, sink: Sink) -> None:
        if self._api is None:
            raise SalvError("it is kept by Label Studio, so SALV needs LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY.")
        try:
            reply = self._api.request("GET", path, stream=True)
        except ApiError as error:
            raise SalvError(f"{error} {remedy}" if error.status != httpx.codes.UNAUTHORIZED else error) from error
        try:
            if reply.has_redirect_location:
                return self._downloader.get(reply.url.join(reply.headers["location"]), sink)
            return sink.fill(reply, "its file")
        except httpx.HTTPError as error:
            raise SalvError(f"the download broke off ({error}).") from error
        finally:
            reply.close()
