"""Finding the weights that every model starts from."""

import logging
import time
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
    default, failure = folder / DEFAULT_NAME, folder / f"{DEFAULT_NAME}.unavailable"
    remedy = f"Download {DEFAULT_URL} on another machine and save it as {default}, or set SALV_WEIGHTS to it."
    failed_before = failure.exists()
    if not default.exists() and (named or not failed_before or time.time() - failure.stat().st_mtime > _RETRY_AFTER_S):
        try:
            write_atomically(default, _download_default())
        except (httpx.HTTPError, SalvError) as error:
            if named:
                raise SalvError(f"SALV_WEIGHTS names {named}, which can't be fetched ({error}). {remedy}") from error
            write_atomically(failure, b"")
            if not failed_before:
                log.warning(
                    "%s can't be fetched (%s). Going on with a YOLO head on ResNet18, which proposes nothing "
                    "until the first frames are checked. %s",
                    *(DEFAULT_NAME, error, remedy),
                )
    if default.exists():
        return BaseWeights(default)
    return BaseWeights(named_resnet.absolute() if named_resnet else _fetch_resnet(folder, remedy), is_resnet=True)


def require_readable(named: Path | None, named_resnet: Path | None) -> None:
    """The default's bare name need not exist: it is fetched."""
    for setting, path in {"SALV_WEIGHTS": named, "SALV_CLASSIFIER_WEIGHTS": named_resnet}.items():
        try:
            if path and path != Path(DEFAULT_NAME):
                path.open("rb").close()
        except OSError as error:
            raise SalvError(f"{setting} names {path}, which can't be read: {error.strerror}.") from error


def _download_default() -> bytes:
    reply = httpx.get(DEFAULT_URL, follow_redirects=True, timeout=httpx.Timeout(60, connect=5))
    # A proxy that blocks the download may answer with a page of its own, and status 200.
    if not reply.is_success or not reply.content.startswith(_ZIP_SIGNATURE):
        raise SalvError(f"the reply, with status {reply.status_code}, is not a checkpoint")
    return reply.content


def _fetch_resnet(folder: Path, remedy: str) -> Path:
    from huggingface_hub import hf_hub_download

    path = folder / RESNET_NAME
    if not path.exists():
        try:
            write_atomically(path, Path(hf_hub_download(RESNET_REPOSITORY, "model.safetensors")).read_bytes())
        except Exception as error:  # The hub's client has no common base for its errors.
            raise SalvError(
                f"Neither {DEFAULT_NAME} nor ResNet18 can be fetched ({type(error).__name__}). {remedy} Or set "
                f"SALV_CLASSIFIER_WEIGHTS to model.safetensors from huggingface.co/{RESNET_REPOSITORY}."
            ) from error
    return path
