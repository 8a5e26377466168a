"""What SALV needs from a project's labelling config."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from salv.core.errors import SalvError
from salv.core.labels import MAX_LABELS, Label

# Label Studio's key for a file that was uploaded before the project had a config.
_UNNAMED_KEY = "$undefined$"


@dataclass(frozen=True)
class Control:
    """The tag that holds a label. A `Labels` tag draws nothing itself, and needs a `rectangle` tag."""

    name: str
    rectangle: str | None


@dataclass(frozen=True)
class Config:
    """`image` is the Image tag's name, and `data_key` says where a task keeps the image's address."""

    image: str
    data_key: str
    labels: tuple[Label, ...]
    controls: Mapping[str, Control]

    def location(self, data: Mapping[str, Any]) -> str:
        value: Any = data
        for part in [self.data_key] if self.data_key in data else self.data_key.split("."):
            value = value.get(part) if isinstance(value, Mapping) else None
        value = value or data.get(_UNNAMED_KEY)
        return value.strip() if isinstance(value, str) else ""


@lru_cache(maxsize=64)
def parse_config(xml: str) -> Config:
    """Use the first Image that has boxes with labels."""
    try:
        tags = list(ElementTree.fromstring(xml.strip()).iter())
    except (ParseError, DefusedXmlException) as error:
        raise SalvError(f"The labelling config is not valid XML: {error}.") from error
    for image in _named(tags, "image"):
        own = [tag for tag in tags if image.get("name", "") in map(str.strip, _attribute(tag, "toname").split(","))]
        groups = [(tag, None) for tag in _named(own, "rectanglelabels")]
        rectangles = [tag.get("name") for tag in _named(own, "rectangle")]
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
            return Config(image.get("name", ""), image.get("value", "")[1:], tuple(labels.values()), controls)
    raise SalvError(
        'The labelling config needs an <Image value="$…"> with <RectangleLabels>, or with <Rectangle> and <Labels>, '
        "and at least one <Label>. The template 'Object Detection with Bounding Boxes' has them."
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
