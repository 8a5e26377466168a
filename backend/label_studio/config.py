"""What SALV needs from a project's labelling config."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from salv.core.errors import SalvError
from salv.core.labels import MAX_LABELS, Label

# The name of the tag that `connect --suggest-classes` adds. It must not make the labels of other shapes SALV's.
PLAIN_BOX = "salv-box"
# Label Studio's key for a file that was uploaded before the project had a config.
_UNNAMED_KEY = "$undefined$"
# Frames a second. The editor never asks the file.
_EDITOR_RATE = 24.0
_MOST_RATE = 1000.0


@dataclass(frozen=True)
class Control:
    """The tag that holds a label. A `Labels` tag draws nothing itself, and needs a `rectangle` tag."""

    name: str
    rectangle: str | None


@dataclass(frozen=True)
class Config:
    """`image` is the name of the Image or Video tag, and `data_key` says where a task keeps its address.

    `frame_rate` is a Video tag's, as written, and None for an Image. A config that `has_plain_boxes` lets a person
    draw with Auto-Detect before choosing a label.
    """

    image: str
    data_key: str
    labels: tuple[Label, ...]
    controls: Mapping[str, Control]
    frame_rate: str | None = None
    has_plain_boxes: bool = False

    @property
    def is_video(self) -> bool:
        return self.frame_rate is not None

    def location(self, data: Mapping[str, Any]) -> str:
        value = _look_up(data, self.data_key) or data.get(_UNNAMED_KEY)
        return value.strip() if isinstance(value, str) else ""

    def rate(self, data: Mapping[str, Any]) -> float:
        """Read the rate as the editor does: it takes a number below 1 for a frame's length in seconds."""
        written = self.frame_rate or ""
        try:
            rate = float(_look_up(data, written[1:]) if written.startswith("$") else written)
        except (TypeError, ValueError):
            return _EDITOR_RATE
        return min(max(rate, 1 / rate), _MOST_RATE) if rate > 0 else _EDITOR_RATE


def _look_up(data: Mapping[str, Any], key: str) -> Any:
    value: Any = data
    for part in [key] if key in data else key.split("."):
        value = value.get(part) if isinstance(value, Mapping) else None
    return value


@lru_cache(maxsize=64)
def parse_config(xml: str) -> Config:
    """Use the first Image that has boxes with labels, or else the first such Video."""
    try:
        tags = list(ElementTree.fromstring(xml.strip()).iter())
    except (ParseError, DefusedXmlException) as error:
        raise SalvError(f"The labelling config is not valid XML: {error}.") from error
    for image in [*_named(tags, "image"), *_named(tags, "video")]:
        is_video = image.tag.lower() == "video"
        own = [tag for tag in tags if image.get("name", "") in map(str.strip, _attribute(tag, "toname").split(","))]
        groups = [(tag, None) for tag in _named(own, "rectanglelabels") if not is_video]
        rectangles = [tag.get("name") for tag in _named(own, "videorectangle" if is_video else "rectangle")]
        rectangles = [name for name in rectangles if name != PLAIN_BOX]
        paired = [(tag, rectangles[0]) for tag in _named(own, "labels") if rectangles]
        labels: dict[str, Label] = {}
        controls: dict[str, Control] = {}
        for group, rectangle in [*groups, *paired]:
            for label in map(_label, _named(list(group.iter()), "label")):
                if label.name and label.name not in labels:
                    labels[label.name], controls[label.name] = (label, Control(group.get("name", ""), rectangle))
        if len(labels) > MAX_LABELS:
            raise SalvError(f"The labelling config has more than {MAX_LABELS} labels, which is SALV's limit.")
        if labels and image.get("value", "").startswith("$"):
            rate = _attribute(image, "framerate") if is_video else None
            plain = any(_attribute(tag, "smart").lower() != "false" for tag in _named(own, "rectangle"))
            key = image.get("value", "")[1:]
            return Config(image.get("name", ""), key, tuple(labels.values()), controls, rate, plain and not is_video)
    raise SalvError(
        'The labelling config needs an <Image value="$…"> with <RectangleLabels>, or with <Rectangle> and <Labels>, '
        "or a <Video> with <VideoRectangle> and <Labels>; and at least one <Label>. The templates "
        "'Object Detection with Bounding Boxes' and 'Video Object Tracking' have them."
    )


def _label(tag: Element) -> Label:
    """Label Studio stores a label's alias in place of its value."""
    value = tag.get("value", "")
    synonyms = [value, *_attribute(tag, "predicted_values").split(",")]
    return Label(tag.get("alias") or value, tuple(name.strip() for name in synonyms if name.strip()))


def _named(tags: list[Element], name: str) -> list[Element]:
    return [tag for tag in tags if tag.tag.lower() == name]


def _attribute(tag: Element, name: str) -> str:
    return next((value for key, value in tag.attrib.items() if key.lower() == name), "")
