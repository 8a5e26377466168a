"""ResNet18: a class for a box.

The network stays as ImageNet left it and describes each crop. A round fits only the layer that reads those
descriptors. That has a closed form, which also tells what a model without any one frame would say of that frame.
"""

import salv.runtime  # noqa: F401 - sets the libraries' switches
