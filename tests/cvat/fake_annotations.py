"""How CVAT stores a job's annotations: by id alone, with no locks, and with defaults filled in on reading."""

import copy

KINDS = ("tags", "shapes", "tracks")
_SHAPE = {"occluded": False, "outside": False, "z_order": 0, "rotation": 0.0, "points": []}


class RefusalError(Exception):
    def __init__(self, status, detail="Refused."):
        self.status, self.detail = status, detail


def _clean(kind, given, labels):
    if not {"label_id", "frame"} <= given.keys() or given["label_id"] not in labels:
        raise RefusalError(400, "label_id is invalid")
    specs = {spec["id"] for spec in labels[given["label_id"]]["attributes"]}

    def fields(source, defaults, *required):
        own = {name: source.get(name, value) for name, value in (defaults | {"id": None, "attributes": []}).items()}
        own |= {name: source[name] for name in required}
        if {value["spec_id"] for value in own["attributes"]} - specs:
            raise RefusalError(400, "spec_id is invalid")
        if own.get("type") == "rectangle" and len(own["points"]) != 4:
            raise RefusalError(400, "invalid length")
        return copy.deepcopy(own)

    common = {"group": None, "source": "manual"}
    if kind == "tags":
        return fields(given, common, "label_id", "frame")
    if kind == "shapes":
        return fields(given, common | _SHAPE | {"elements": []}, "label_id", "frame", "type")
    shapes = sorted((fields(shape, _SHAPE, "frame", "type") for shape in given["shapes"]), key=lambda own: own["frame"])
    return fields(given, common | {"elements": []}, "label_id", "frame") | {"shapes": shapes}


def write(stored, action, body, labels, next_id):
    given = {kind: [_clean(kind, own, labels) for own in body.get(kind, [])] for kind in KINDS}
    if action in ("create", "put") and any(own["id"] for kind in KINDS for own in given[kind]):
        raise RefusalError(400, "ids must be absent")
    for kind in KINDS:
        if action == "put":
            stored[kind].clear()
        for own in given[kind]:
            stored[kind].pop(own["id"], None)
            if action != "delete":
                own["id"] = own["id"] or next_id(kind)
                for shape in own.get("shapes", ()):
                    shape["id"] = shape["id"] or next_id("key frames")
                stored[kind][own["id"]] = copy.deepcopy(own)
    return {"version": 0, **given}


def read(stored, labels):
    def fill(holder, defaults):
        values = {value["spec_id"]: value["value"] for value in holder["attributes"]}
        values |= {spec: value for spec, value in defaults.items() if spec not in values}
        holder["attributes"] = [{"spec_id": spec, "value": value} for spec, value in values.items()]
        return values

    found = {kind: copy.deepcopy([own for _, own in sorted(stored[kind].items())]) for kind in KINDS}
    for kind in KINDS:
        for own in found[kind]:
            specs = labels[own["label_id"]]["attributes"]
            fill(own, {spec["id"]: spec["default_value"] for spec in specs if kind != "tracks" or not spec["mutable"]})
            carried = {spec["id"]: spec["default_value"] for spec in specs if spec["mutable"]}
            for shape in own.get("shapes", ()):
                carried = fill(shape, carried)
    return {"version": 0, **found}
