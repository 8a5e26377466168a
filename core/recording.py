"""A video file: how its frames are numbered, and a quick pass through it."""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile, islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from salv.core.errors import SalvError
from salv.core.images import MAX_PIXELS
from salv.core.samples import Beat, Sample

MAX_FRAMES = 10_000_000
# Containers whose timestamps are stored for every frame. AVI, MPEG and raw streams leave FFmpeg to guess.
_TIMED_FORMATS = frozenset({"mp4", "matroska", "mpegts", "flv"})
_USUAL_RATE = 25
# Encoders put up to about this many frames that nothing refers to in a row.
_UNREFERENCED_FRAMES = 3


class Recording:
    """Frames are numbered by timestamp, never by rate, so a variable rate is no trouble."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged_frames = 0
        self._times, self._key_times = array("q"), array("q")
        with self._open() as container:
            stream = container.streams.video[0]
            self._tick_s = float(stream.time_base or 1)
            self._rate = float(stream.guessed_rate or stream.average_rate or _USUAL_RATE)
            if _TIMED_FORMATS.intersection(container.format.name.split(",")):
                self._index(container)
            self.likely_length = len(self._times) or round((container.duration or 0) / av.time_base * self._rate)
            self.stated_length = stream.frames

    def samples(self, every_s: float, start: int = 0) -> Iterator[Sample]:
        """Yield frames about `every_s` apart, from number `start` on. Damaged ones are counted and passed over."""
        beat, scalers = Beat(every_s), defaultdict[int, VideoReformatter](VideoReformatter)
        with self._open() as container:
            stream = container.streams.video[0]
            if self._times and every_s * self._rate >= _UNREFERENCED_FRAMES:
                stream.codec_context.skip_frame = "NONREF"
            packets = container.demux(stream)
            if 0 < start < len(self._times):
                # Reading up to there is many times quicker than decoding, and some containers seek too far.
                key_time = self._key_times[bisect_right(self._key_times, self._times[start]) - 1]
                packets = dropwhile(lambda packet: packet.pts != key_time, packets)
            for count, frame in enumerate(self._decode(packets)):
                number, seconds = count, count / self._rate
                if self._times:
                    number = bisect_left(self._times, frame.pts or 0)
                    if number == len(self._times) or self._times[number] != frame.pts:
                        continue
                    seconds = (self._times[number] - self._times[0]) * self._tick_s
                if frame.is_corrupt:
                    self.damaged_frames += 1
                elif beat(seconds) and number >= start:
                    yield Sample(number, seconds, frame, scalers)

    def _decode(self, packets: "Iterator[av.Packet[av.VideoStream]]") -> Iterator[av.VideoFrame]:
        for packet in packets:
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                self.damaged_frames += 1

    @contextmanager
    def _open(self) -> Iterator[InputContainer]:
        try:
            # The protocol list keeps a playlist from sending FFmpeg to the network.
            options = {"protocol_whitelist": "file"}
            with av.open(str(self.path.absolute()), options=options) as container:
                if not container.streams.video:
                    raise SalvError(f"{self.path} holds no video.")
                codec = container.streams.video[0].codec_context
                if codec is None:
                    raise SalvError(f"{self.path} uses a codec that SALV can't decode. Re-encode it as H.264.")
                if codec.width * codec.height > MAX_PIXELS:
                    raise SalvError(f"{self.path} has more than {MAX_PIXELS:,} pixels a frame, SALV's limit.")
                codec.thread_type = "AUTO"
                yield container
        except av.FFmpegError as error:
            raise SalvError(f"{self.path} can't be read as a video: {error.strerror}.") from error

    def _index(self, container: InputContainer) -> None:
        """List the timestamps without decoding; leave the lists empty if they can't tell frames apart."""
        times, key_times = array("q"), array("q")
        for packet in islice(container.demux(video=0), 2 * MAX_FRAMES):
            if packet.size == 0:
                continue
            if packet.pts is None:
                return
            if packet.is_keyframe:
                key_times.append(packet.pts)
            # A recording that was cut mid-stream starts with frames that refer to lost ones.
            if key_times and packet.pts >= key_times[0] and not packet.is_discard:
                times.append(packet.pts)
        ordered = np.sort(times)
        if np.diff(ordered).all() and (np.diff(key_times) >= 0).all():
            self._times, self._key_times = array("q", ordered.tobytes()), key_times
