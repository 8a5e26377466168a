"""YOLO: fast inference and fine-tuning.

`inference`, `jobs`, `model` and `weights` are for callers, and don't load torch on a CPU.
"""

import salv.runtime  # noqa: F401 - sets the libraries' switches
