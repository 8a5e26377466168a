import io
import struct
import zlib
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from salv.core.errors import SalvError
from salv.core.images import decode_image, upright_size
from salv.core.streams import map_ahead
from salv.core.video import Video

LENGTH = 60
BITS = 6


def numbered(number):
    """Show a number in binary, as black and white strips."""
    strips = np.array([255 * (number >> bit & 1) for bit in range(BITS)], np.uint8)
    return np.tile(strips.repeat(16)[None, :, None], (64, 1, 3))


def number_of(pixels):
    return sum(int(pixels[32, 8 + 16 * bit, 0] > 127) << bit for bit in range(BITS))


def write(path, codec="libx264", uneven=False, first=0, rotation=0, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options={"g": "12", "bf": "2", **options}, width=96, height=64)
        if rotation:
            stream.set_display_rotation(rotation)
        steps = np.random.default_rng(0).integers(1, 9 if uneven else 2, LENGTH)
        for number, time in enumerate(steps.cumsum() - steps[0] + first):
            frame = av.VideoFrame.from_ndarray(numbered(number), format="rgb24")
            frame.pts, frame.time_base = int(time), Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


KINDS = {
    "plain.mp4": {},
    "variable rate.mp4": {"uneven": True},
    "open gop.mp4": {"x264-params": "open-gop=1:scenecut=0"},
    "späť.MKV": {"uneven": True, "first": 500},
    "stream.ts": {"first": 100},
    "old.avi": {"codec": "mpeg4"},
    "raw.h264": {},
}


@pytest.fixture(scope="module", params=KINDS)
def video(request, tmp_path_factory):
    return Video(write(tmp_path_factory.mktemp("video") / request.param, **KINDS[request.param]))


@settings(max_examples=25)
@given(numbers=st.sets(st.integers(0, LENGTH - 1), max_size=8))
def test_any_frames_come_back_by_their_numbers(video, numbers):
    assert [(number, number_of(pixels)) for number, pixels in video.read(numbers)] == [(n, n) for n in sorted(numbers)]


def test_every_frame_is_counted(video):
    assert [number_of(pixels) for _, pixels in video.read(range(video.length))] == list(range(LENGTH))


def test_frames_that_an_edit_list_hides_are_not_counted(tmp_path):
    trimmed = Video(write(tmp_path / "trimmed.mp4", first=-5))
    assert [number_of(pixels) for _, pixels in trimmed.read(range(trimmed.length))] == list(range(5, LENGTH))


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_a_rotated_video_is_upright(tmp_path, degrees):
    [(_, pixels)] = Video(write(tmp_path / "phone.mp4", rotation=degrees)).read([11])
    assert number_of(np.rot90(pixels, -degrees // 90)) == 11


@pytest.mark.parametrize("content", [b"", b"not a video" * 100])
def test_a_file_that_is_no_video_is_named(tmp_path, content):
    (tmp_path / "bad.mp4").write_bytes(content)
    with pytest.raises(SalvError, match=r"bad\.mp4"):
        Video(tmp_path / "bad.mp4")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(kind, orientation):
    picture, exif, file = numbered(5), Image.Exif(), io.BytesIO()
    picture[:20] = 128
    exif[0x0112] = orientation
    Image.fromarray(picture).save(file, kind, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
    assert upright_size(file, "photo") == expected.size
    assert np.abs(decode_image(file.getvalue(), "photo") - np.asarray(expected, float)).mean() < 3


def test_an_image_that_claims_a_vast_size_is_refused_unread():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 50_000, 50_000, 8, 2, 0, 0, 0))
    with pytest.raises(SalvError, match="limit"):
        decode_image(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"), "bomb")


def test_work_runs_only_a_little_ahead_of_its_reader():
    source = iter(range(1000))
    results = map_ahead(lambda item: -item, source, threads=2)
    assert [next(results) for _ in range(3)] == [0, -1, -2]
    assert next(source) < 10


def test_a_title_that_is_not_utf8_does_no_harm(tmp_path):
    path = tmp_path / "titled.mkv"
    with av.open(path, "w") as container:
        container.metadata["title"] = "Stra?e"
        stream = container.add_stream("mpeg4", width=64, height=48)
        container.mux(stream.encode(av.VideoFrame(64, 48)) + stream.encode())
    path.write_bytes(path.read_bytes().replace(b"Stra?e", "Straße".encode("latin-1")))
    assert [number for number, _ in Video(path).read([0])] == [0]
