"""Which processor runs the networks."""

import platform
import shutil
from functools import cache

import cv2


@cache
def accelerator() -> str | None:
    """Return torch's name for the GPU, or None. Torch is slow to load, so it is asked only on a likely machine."""
    if not (shutil.which("nvidia-smi") or (platform.system(), platform.machine()) == ("Darwin", "arm64")):
        return None
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else None


def cores() -> int:
    """Count the cores that this process may use, within a container's limit."""

    return cv2.getNumberOfCPUs()
