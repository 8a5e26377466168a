"""Fill a folder with the default weights, for an image or a machine with no network. Files that are there stay."""

import argparse
import contextlib
import sys
from pathlib import Path

from salv.core.errors import SalvError
from salv.detectors.checkpoints import open_checkpoint
from salv.detectors.weights import DEFAULT_NAME, DEFAULT_URL, RESNET_NAME, RESNET_REPOSITORY, find_resnet, find_weights
from salv.runtime.resnet import open_resnet


def fetch_weights(folder: Path) -> list[Path]:
    """Raise unless both files load. The service would go on without one, which an image must not do for good."""
    folder = folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        # Asked for by its bare name, the default has no fallback, and is looked for in the working directory first.
        with contextlib.chdir(folder):
            detector = find_weights(Path(DEFAULT_NAME), None, folder).path
    except SalvError as error:
        raise _missing(folder / DEFAULT_NAME, f"{DEFAULT_URL} ({error.__cause__})") from error
    if not (resnet := find_resnet(None, folder, patience_s=0)):
        raise _missing(folder / RESNET_NAME, f"model.safetensors from huggingface.co/{RESNET_REPOSITORY}")
    open_checkpoint(detector)
    open_resnet(resnet)
    return [detector, resnet]


def _missing(path: Path, source: str) -> SalvError:
    return SalvError(f"Can't fetch {source}. Download it on another machine, and save it as {path}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    try:
        print(*fetch_weights(parser.parse_args().folder), sep="\n")
    except (SalvError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
