"""A network camera on loopback: MediaMTX serves over RTSP a file that is played to it again and again."""

import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import av

from deploy.servers import free_port

MEDIAMTX = shutil.which("mediamtx")
USER, PASSWORD = "viewer", "s3cret@gate"
_START_TIMEOUT_S = 30


class Camera:
    """It can be stopped, and started again at the same `url`. The file must have no B-frames."""

    def __init__(self, video: Path, folder: Path) -> None:
        self._video = video
        self._folder = folder
        self._port = free_port()
        self.url = f"rtsp://{USER}:{quote(PASSWORD)}@127.0.0.1:{self._port}/gate"

    def start(self) -> None:
        assert MEDIAMTX, "needs mediamtx on the PATH"
        settings = {
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
            "rtspAddress": f"127.0.0.1:{self._port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": USER, "pass": PASSWORD, "permissions": [{"action": "read"}, {"action": "publish"}]}
            ],
            "paths": {"gate": {}},
        }
        (self._folder / "mediamtx.yml").write_text(json.dumps(settings))
        with (self._folder / "mediamtx.log").open("ab") as log:
            self._server = subprocess.Popen([MEDIAMTX, "mediamtx.yml"], cwd=self._folder, stdout=log, stderr=log)
        self._stopping, playing = threading.Event(), threading.Event()
        self._player = threading.Thread(target=self._play, args=[playing], daemon=True)
        self._player.start()
        if not playing.wait(_START_TIMEOUT_S):
            self.stop()
            raise RuntimeError(f"MediaMTX did not start:\n{(self._folder / 'mediamtx.log').read_text()}")

    def stop(self) -> None:
        self._stopping.set()
        self._server.kill()
        self._server.wait()
        self._player.join()

    def _play(self, playing: threading.Event) -> None:
        while not self._stopping.wait(0.1):
            with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
                break
        options = {"rtsp_transport": "tcp"}
        with suppress(av.FFmpegError), av.open(self.url, "w", "rtsp", options) as server, av.open(self._video) as file:
            source = file.streams.video[0]
            target, started, ticks = server.add_stream_from_template(source), time.monotonic(), 0
            while True:
                file.seek(0)
                for packet in (packet for packet in file.demux(source) if packet.size):
                    if self._stopping.wait(started + float(ticks * packet.time_base) - time.monotonic()):
                        return
                    packet.pts, packet.dts, packet.stream = ticks, ticks, target
                    ticks += packet.duration or 0
                    server.mux(packet)
                    playing.set()
