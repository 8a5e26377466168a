"""Print the function.yaml of a connected project. CVAT takes the labels from it, so make it anew when they change."""

import argparse
import json
import sys

import yaml

from salv.backend.cvat.labels import Labels
from salv.backend.settings import load_settings
from salv.backend.store.database import Store
from salv.backend.targets import CVAT, find_target
from salv.core.errors import SalvError

_MOST_REQUEST_BYTES = 64 * 2**20


def describe(project: int | None, task: int | None, url: str) -> str:
    settings = load_settings()
    store = Store(settings)
    target = find_target(settings, store, CVAT, project, task)
    stored = target.stored(settings, store)
    names = Labels.model_validate_json(stored.config or "{}").names.values()
    spec = [{"id": number, "name": name, "type": "rectangle"} for number, name in enumerate(names)]
    environment = {"SALV_URL": url.rstrip("/"), "SALV_TARGET": json.dumps({target.noun: target.remote_id})}
    name = f"salv-{target.noun}-{target.remote_id}"
    annotations = {"name": f"SALV: {stored.title}", "type": "detector", "spec": json.dumps(spec)}
    function = {
        "description": f"SALV's current model for {target}",
        "runtime": "python:3.10",
        "handler": "main:handler",
        "eventTimeout": "120s",
        "env": [{"name": name, "value": value} for name, value in environment.items()],
        "build": {"image": f"cvat.{name}"},
        "triggers": {
            "http": {"kind": "http", "numWorkers": 2, "attributes": {"maxRequestBodySize": _MOST_REQUEST_BYTES}}
        },
        "platform": {"attributes": {"restartPolicy": {"name": "always"}, "mountMode": "volume"}},
    }
    metadata = {"name": name, "namespace": "cvat", "annotations": annotations}
    return str(yaml.safe_dump({"metadata": metadata, "spec": function}, sort_keys=False))


def main() -> None:
    parser = argparse.ArgumentParser("python -m deploy.nuclio", description=__doc__)
    parser.add_argument("--project", type=int)
    parser.add_argument("--task", type=int)
    parser.add_argument("--url", required=True, help="SALV's address, as CVAT's containers reach it")
    options = parser.parse_args()
    try:
        print(describe(options.project, options.task, options.url), end="")
    except SalvError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
