"""ImageNet's ResNet18, which the classifier and the detector of last resort are built on."""

from pathlib import Path

import safetensors.torch
import torch
from torchvision.models import ResNet, resnet18

from salv.core.errors import SalvError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def open_resnet(weights: Path) -> ResNet:
    """Take timm's or torchvision's file. The last layer is left out."""
    network = resnet18()
    network.fc = torch.nn.Identity()
    try:
        safe = weights.suffix.lower() == ".safetensors"
        state = safetensors.torch.load_file(weights) if safe else torch.load(weights, "cpu", weights_only=True)
        network.load_state_dict({name: value for name, value in state.items() if not name.startswith("fc.")})
    except Exception as error:  # Unpickling a foreign file can raise nearly anything.
        raise SalvError(f"{weights} can't be read as ResNet18 weights ({type(error).__name__}).") from error
    return network.eval()
