"""XML, in and out."""

import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

from defusedxml import DefusedXmlException, ElementTree

from salv.core.errors import SalvError
from salv.corpus.listing import Mark, read_bytes

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def read_xml(path: Path) -> Element:
    try:
        root: Element = ElementTree.fromstring(read_bytes(path).lstrip())
    except DefusedXmlException as error:
        raise SalvError(f"{path} declares XML entities, which SALV does not expand.") from error
    except (ParseError, ValueError, LookupError) as error:
        raise SalvError(f"{path} is not valid XML: {error}.") from error
    return root


def add(parent: Element, tag: str, fields: Mapping[str, object]) -> Element:
    """Add an element with one child for each field."""
    element = SubElement(parent, tag)
    for name, value in fields.items():
        SubElement(element, name).text = str(value)
    return element


def as_bytes(root: Element) -> bytes:
    indent(root)
    text = _NOT_IN_XML.sub("\ufffd", tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode()


def attributes_of(mark: Mark) -> dict[str, object]:
    """What CVAT and Pascal VOC have no field for goes into a box's attributes."""
    fields = {"track_id": mark.track or None, "score": mark.score, "origin": mark.origin or None}
    return {name: value for name, value in (fields | {"iscrowd": int(mark.crowd) or None}).items() if value is not None}


def number_of(text: str | None) -> float:
    """Some editors write the decimal comma of their locale."""
    return float((text or "").replace(",", "."))
