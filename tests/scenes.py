"""Drawn scenes with exact boxes, and a small detector that knows some of their shapes."""

import json

import cv2
import numpy as np
import yaml

from deploy.sample_clip import write_video
from salv.core.boxes import Boxes, iou
from salv.core.frames import Check, Example
from salv.core.images import encode_jpeg
from salv.detectors.examples import Cropper

WIDTH, HEIGHT = 320, 240
KNOWN = ["person", "car", "truck"]
COLOURS = {"person": (40, 200, 60), "car": (220, 40, 40), "truck": (50, 70, 230), "drone": (240, 220, 40)}


def draw(objects, seed=0):
    """Take (label, left, top, width, height) in pixels, and return the picture and its boxes."""
    random = np.random.default_rng(seed)
    pixels = cv2.resize(random.integers(70, 150, (6, 8, 1), dtype=np.uint8).repeat(3, 2), (WIDTH, HEIGHT))
    objects = [(label, *map(round, place)) for label, *place in objects]
    for label, x, y, w, h in objects:
        if label in ("person", "drone"):
            cv2.ellipse(pixels, ((x + w / 2, y + h / 2), (w, h), 0), COLOURS[label], -1)
        else:
            cv2.rectangle(pixels, (x, y), (x + w - 1, y + h - 1), COLOURS[label], -1)
    xyxy = np.array([(x, y, x + w, y + h) for _, x, y, w, h in objects], float).reshape(-1, 4)
    return pixels, Boxes.of(xyxy / (WIDTH, HEIGHT, WIDTH, HEIGHT), [label for label, *_ in objects])


def scene(seed, labels=KNOWN):
    """One object of each label, side by side in a random order."""
    random = np.random.default_rng(seed)
    strip = WIDTH // len(labels) if labels else 0
    objects = []
    for place, label in enumerate(random.permutation(labels).tolist()):
        w, h = random.integers(36, 66, 2)
        objects.append((label, place * strip + random.integers(2, strip - w - 1), random.integers(2, HEIGHT - h), w, h))
    return draw(objects, seed)


def clip_frame(number, length=120):
    """A car, a person and a drone cross the picture, each in its own lane."""
    share = number / length
    return draw(
        [
            ("car", 10 + 240 * share, 10, 60, 44),
            ("person", 260 - 240 * share, 80, 40, 62),
            ("drone", 60 + 120 * share, 170, 52, 48),
        ]
    )


def write_clip(path, length=120):
    write_video(path, (clip_frame(number, length)[0] for number in range(length)))
    return path


def only(boxes, *labels):
    return boxes[np.isin(boxes.labels, labels)]


def renamed(boxes, **names):
    return Boxes.of(boxes.xyxyn, [names.get(label, label) for label in boxes.labels])


def agree(found, truth, least_iou=0.6):
    """Tell whether the two hold the same objects with the same labels."""
    fits = (iou(found.xyxyn, truth.xyxyn) >= least_iou) & (found.labels[:, None] == truth.labels)
    return len(found) == len(truth) and bool(fits.any(0).all())


def example(folder, name, pixels, boxes, labels, **fields):
    path = folder / f"{name}.jpg"
    path.write_bytes(encode_jpeg(pixels))
    return Example(path, Check(boxes, frozenset(labels), **fields))


def write_checked(path, labels, frames, size=(WIDTH, HEIGHT)):
    """Write a COCO file of `frames`, which maps file names to boxes."""
    notes = []
    for image, boxes in enumerate(frames.values()):
        for xyxyn, label, _ in boxes.rows():
            left, top, right, bottom = np.array(xyxyn) * (*size, *size)
            bbox = [left, top, right - left, bottom - top]
            notes.append({"id": len(notes), "image_id": image, "category_id": labels.index(label), "bbox": bbox})
    coco = {
        "categories": [{"id": number, "name": name} for number, name in enumerate(labels)],
        "images": [{"id": n, "file_name": name, "width": size[0], "height": size[1]} for n, name in enumerate(frames)],
        "annotations": notes,
    }
    path.write_text(json.dumps(coco))
    return path


def read_annotations(path):
    """Return a COCO file's boxes by file name."""
    coco = json.loads(path.read_text())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    frames = {}
    for image in coco["images"]:
        notes = [note for note in coco["annotations"] if note["image_id"] == image["id"]]
        xywh = np.array([note["bbox"] for note in notes], float).reshape(-1, 4) / (
            (image["width"], image["height"]) * 2
        )
        xyxyn = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
        frames[image["file_name"]] = Boxes.of(xyxyn, [names[note["category_id"]] for note in notes])
    return frames


def read_export(out):
    """Return the manifest's entries, each with the boxes of its YOLO file."""
    names = yaml.safe_load((out / "data.yaml").read_text())["names"]
    entries = json.loads((out / "manifest.json").read_text())["images"]
    for entry in entries:
        text = (out / entry["file"].replace("images/", "labels/", 1)).with_suffix(".txt").read_text()
        rows = np.array(text.split(), float).reshape(-1, 5)
        xyxyn = np.hstack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2])
        entry["found"] = Boxes.of(xyxyn, [names[int(row[0])] for row in rows])
    return entries


def train_small_detector(folder):
    """Train a narrow YOLO from nothing, so that the tests need no download and train quickly."""
    import torch
    from ultralytics.nn.tasks import DetectionModel

    from salv.detectors.checkpoints import save_checkpoint
    from salv.detectors.loss import MaskedLoss

    stage = [[-1, 1, "Conv", [width, 3, 2]] for width in (8, 16, 24, 32)]
    layers = {"nc": 3, "backbone": [*stage, [-1, 1, "Conv", [32, 3, 1]]], "reg_max": 6}
    layers["head"] = [[-1, 1, "Conv", [32, 3, 1]], [[-1], 1, "Detect", ["nc"]]]
    torch.manual_seed(0)
    torch.set_num_threads(2)
    network = DetectionModel(layers, verbose=False)
    network.names, network.args = dict(enumerate(KNOWN)), {"imgsz": 448}
    # Drones are there but unlabelled, so it learns to leave them alone.
    scenes = [scene(seed, [*KNOWN, "drone"]) for seed in range(1000, 1060)]
    examples = [example(folder, n, pixels, only(boxes, *KNOWN), KNOWN) for n, (pixels, boxes) in enumerate(scenes)]
    cropper, criterion, random = Cropper(examples, KNOWN, 16), MaskedLoss(network), np.random.default_rng(0)
    steps = 300
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    network.train().to(memory_format=torch.channels_last)
    for _ in range(steps):
        crops = [cropper.cut(random) for _ in range(8)]
        pixels = torch.from_numpy(np.stack([crop.pixels for crop in crops])).permute(0, 3, 1, 2)
        criterion(network(pixels / 255), crops).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    save_checkpoint(network, folder / "small.pt")
    return folder / "small.pt"
