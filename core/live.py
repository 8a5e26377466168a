"""A network stream or a camera, read as it comes. What can't be kept up with is dropped."""

import logging
import platform
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, Full, Queue
from urllib.parse import urlsplit

import av
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from salv.core.errors import SalvError
from salv.core.files import digest
from salv.core.images import MAX_PIXELS
from salv.core.samples import Beat, Sample

log = logging.getLogger(__name__)

MOST_LAG_S = 2
_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https")
_CAMERA = re.compile(r"camera:(\d{1,3})|/dev/video(\d{1,3})")
# Over TCP no packet is lost, and a lost one smears the picture. `file` is left out, so a playlist can't name one.
_OPTIONS = {"rtsp_transport": "tcp", "protocol_whitelist": "rtsp,rtsps,rtmp,rtmps,http,https,tcp,tls,rtp,crypto"}
# For others, such as motion JPEG, FFmpeg makes timestamps up.
_TIMED_FORMATS = ("rtsp", "flv", "hls", "mpegts")
_TIMEOUTS_S = 10.0, 10.0
_LONGEST_PAUSE_S = 30
_MOST_WAITING = 300
_POLL_S = 0.2


@dataclass(frozen=True)
class Address:
    """Only `name` may be shown. Cameras take passwords in the path and the query too, so it leaves those out."""

    name: str
    location: str = field(repr=False)
    device_format: str | None = None


def address_of(source: str) -> Address | None:
    """Return None for a path."""
    if camera := _CAMERA.fullmatch(source):
        number = int(camera[1] or camera[2])
        devices = {"Linux": (f"/dev/video{number}", "v4l2"), "Darwin": (str(number), "avfoundation")}
        if platform.system() not in devices:
            raise SalvError("SALV opens cameras on Linux and macOS only. Serve this one as an RTSP stream.")
        return Address(f"camera-{number}", *devices[platform.system()])
    if not re.search(r"://|:.*@", source):
        return None
    unclear = SalvError(
        "A stream's address is not clear. It is not shown, since it may hold a password. Write it as "
        f"rtsp://user:password@host:port/path, with any @, /, ? or # in the password as %40, %2F, %3F or %23. "
        f"It can begin with: {', '.join(_SCHEMES)}."
    )
    try:
        url = urlsplit(source.strip())
        port = url.port
    except ValueError:
        raise unclear from None
    if url.scheme not in _SCHEMES or not url.hostname or "@" in url.path + url.query + url.fragment:
        raise unclear
    name = "-".join(map(str, filter(None, (url.hostname, port, digest(url.path, url.query)[:4]))))
    return Address(name, url.geturl())


class Live:
    """Frames are numbered as they arrive, from `start`. Setting `stop` ends the reading."""

    def __init__(self, address: Address, start: int, stop: threading.Event) -> None:
        self._address = address
        self._stop = stop
        self.number = start
        self.dropped = self.reconnections = 0
        self.longest_lag_s = 0.0

    def connections(self, every_s: float, must_open: bool) -> Iterator[Iterator[Sample]]:
        """Yield the samples of each connection in turn. With `must_open`, a failure of the first is an error."""
        pause_s, was_lost = 1, False
        while not self._stop.is_set():
            try:
                container = self._open()
            except SalvError:
                if must_open:
                    raise
            else:
                self.reconnections += was_lost
                must_open, before = False, self.number
                yield self._samples(container, every_s)
                if self.number > before and not self._stop.is_set():
                    log.warning("%s was lost. Reconnecting.", self._address.name)
                    pause_s = 1
            was_lost = True
            self._stop.wait(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def _open(self) -> InputContainer:
        address = self._address
        try:
            options = {} if address.device_format else _OPTIONS
            container = av.open(address.location, "r", address.device_format, options, timeout=_TIMEOUTS_S)
        except (av.FFmpegError, ValueError) as error:
            # FFmpeg's own message holds the whole address.
            cause = "it does not answer" if isinstance(error, av.ExitError) else getattr(error, "strerror", "")
            raise SalvError(f"{address.name} can't be opened: {cause or 'its address is not valid'}.") from None
        codec = container.streams.video[0].codec_context if container.streams.video else None
        if codec is None or codec.width * codec.height > MAX_PIXELS or container.duration:
            fault = "is a recording, not a stream. Download it" if container.duration else "has no video to decode"
            container.close()
            raise SalvError(f"{address.name} {fault}.")
        return container

    def _samples(self, container: InputContainer, every_s: float) -> Iterator[Sample]:
        """One thread only receives, so a packet's wait in the queue is the lag, whatever the camera's clock does."""
        stream = container.streams.video[0]
        waiting: Queue[tuple[int, float, av.Packet[av.VideoStream]]] = Queue(_MOST_WAITING)
        beat, scalers = Beat(every_s), defaultdict[int, VideoReformatter](VideoReformatter)
        closing, opened = threading.Event(), time.monotonic()
        tick_s = float(stream.time_base or 0) if container.format.name in _TIMED_FORMATS else None
        stream.codec_context.thread_type = "AUTO"

        def receive() -> None:
            with suppress(av.FFmpegError):
                for packet in (packet for packet in container.demux(stream) if packet.size):
                    if closing.is_set():
                        return
                    with suppress(Full):
                        waiting.put_nowait((self.number, time.monotonic(), packet))
                    self.number += 1

        expected, is_broken, seconds, last = self.number, False, 0.0, None
        receiver = threading.Thread(target=receive, daemon=True)
        receiver.start()
        try:
            while not self._stop.is_set() and (receiver.is_alive() or not waiting.empty()):
                try:
                    number, arrived, packet = waiting.get(timeout=_POLL_S)
                except Empty:
                    continue
                lag_s, self.dropped = time.monotonic() - arrived, self.dropped + number - expected
                # After a gap, nothing can be decoded before the next key frame.
                is_broken = lag_s > MOST_LAG_S or ((is_broken or number > expected) and not packet.is_keyframe)
                expected = number + 1
                if is_broken:
                    self.dropped += 1
                    continue
                self.longest_lag_s = max(self.longest_lag_s, lag_s)
                with suppress(av.FFmpegError):
                    for frame in packet.decode():
                        clock = (frame.pts or 0) * tick_s if tick_s else arrived - opened
                        # A camera's clock may jump.
                        seconds += 0 if last is None else min(max(clock - last, 0), max(_TIMEOUTS_S))
                        last = clock
                        if not frame.is_corrupt and beat(seconds):
                            yield Sample(number, seconds, frame, scalers)
        finally:
            closing.set()
            receiver.join()
            container.close()
