"""What the detector and the classifier both run on: the processor, OpenVINO, and a worker process."""

import os

import platformdirs

# These libraries read their switches once, when imported, so the switches stand where every import of
# them has to pass: no telemetry, no installing at run time, and no checkpoint that runs code.
os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1",
    OPENVINO_TELEMETRY_OPTOUT="1",
    ULTRALYTICS_SAFE_LOAD="true",
    YOLO_AUTOINSTALL="false",
    YOLO_CONFIG_DIR=str(platformdirs.user_cache_path("salv")),
    YOLO_OFFLINE="true",
    YOLO_VERBOSE="false",
)
# Torch's threads otherwise spin while they wait for each other. That is a sixth faster on an idle machine, and
# several times slower as soon as Label Studio wants one of the cores.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
