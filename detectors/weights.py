"""Finding the weights that every model starts from."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import httpx

from salv.core.errors import SalvError
from salv.core.files import file_digest, write_atomically

log = logging.getLogger(__name__)

DEFAULT_NAME = "yolo11n.pt"
DEFAULT_URL = f"https://github.com/ultralytics/assets/releases/download/v8.3.0/{DEFAULT_NAME}"
RESNET_NAME = "resnet18.safetensors"
RESNET_REPOSITORY = "timm/resnet18.a1_in1k"
RESNET_REMEDY = f"Set SALV_CLASSIFIER_WEIGHTS to model.safetensors from huggingface.co/{RESNET_REPOSITORY}."
_RETRY_AFTER_S = 24 * 3600
_ZIP_SIGNATURE = b"PK\x03\x04"


@dataclass(frozen=True)
class BaseWeights:
    """An Ultralytics checkpoint, or else ResNet18 weights, which detect nothing until trained."""

    path: Path
    is_resnet: bool = False

    @cached_property
    def fingerprint(self) -> str:
        return file_digest(self.path)


def find_weights(named: Path | None, named_resnet: Path | None, folder: Path) -> BaseWeights:
    """Return the named checkpoint, or the default, or ResNet18. `folder` keeps what was downloaded."""
    require_readable(named, named_resnet)
    if named and named.exists():
        return BaseWeights(named.absolute())
    default = folder / DEFAULT_NAME
    remedy = f"Download {DEFAULT_URL} on another machine and save it as {default}, or set SALV_WEIGHTS to it."
    if named and not default.exists():
        try:
            write_atomically(default, _download_default())
        except SalvError as error:
            raise SalvError(f"SALV_WEIGHTS names {named}, which can't be fetched ({error}). {remedy}") from error
    instead = "Going on with a YOLO head on ResNet18, which proposes nothing until the first frames are checked."
    if _fetched(default, _download_default, f"{instead} {remedy}"):
        return BaseWeights(default)
    if resnet := find_resnet(named_resnet, folder, patience_s=0):
        return BaseWeights(resnet, is_resnet=True)
    raise SalvError(f"Neither {DEFAULT_NAME} nor ResNet18 can be fetched. {remedy} Or: {RESNET_REMEDY}")


def find_resnet(named: Path | None, folder: Path, patience_s: float = _RETRY_AFTER_S) -> Path | None:
    if named:
        return named.absolute()
    advice = f"There is no classifier without it. {RESNET_REMEDY}"
    return folder / RESNET_NAME if _fetched(folder / RESNET_NAME, _download_resnet, advice, patience_s) else None


def _fetched(path: Path, download: Callable[[], bytes], advice: str, patience_s: float = _RETRY_AFTER_S) -> bool:
    """A machine with no network is told once, and does not wait for a timeout in every round."""
    failure = path.with_name(f"{path.name}.unavailable")
    failed_before = failure.exists()
    if not path.exists() and (not failed_before or time.time() - failure.stat().st_mtime >= patience_s):
        try:
            write_atomically(path, download())
        except SalvError as error:
            write_atomically(failure, b"")
            if not failed_before:
                log.warning("%s can't be fetched (%s). %s", path.name, error, advice)
    return path.exists()


def require_readable(named: Path | None, named_resnet: Path | None) -> None:
    """The default's bare name need not exist: it is fetched."""
    for setting, path in {"SALV_WEIGHTS": named, "SALV_CLASSIFIER_WEIGHTS": named_resnet}.items():
        try:
            if path and path != Path(DEFAULT_NAME):
                path.open("rb").close()
        except OSError as error:
            raise SalvError(f"{setting} names {path}, which can't be read: {error.strerror}.") from error


def _download_default() -> bytes:
    try:
        reply = httpx.get(DEFAULT_URL, follow_redirects=True, timeout=httpx.Timeout(60, connect=5))
    except httpx.HTTPError as error:
        raise SalvError(str(error)) from error
    # A proxy that blocks the download may answer with a page of its own, and status 200.
    if not reply.is_success or not reply.content.startswith(_ZIP_SIGNATURE):
        raise SalvError(f"the reply, with status {reply.status_code}, is not a checkpoint")
    return reply.content


def _download_resnet() -> bytes:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(RESNET_REPOSITORY, "model.safetensors")).read_bytes()
    except Exception as error:  # The hub's client has no common base for its errors.
        raise SalvError(type(error).__name__) from error
