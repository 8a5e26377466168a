"""Which common label each set's labels become, and the file in which a person can change that."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

from salv.core.errors import SalvError
from salv.core.labels import MAX_LABELS, Label, fold
from salv.corpus.listing import read_bytes

_HEADING = """\
# For each data set: its label, and the common label that it becomes. Labels with the same common label are one class.
# An empty common label ("") leaves those boxes out.
"""


class Choice(NamedTuple):
    """An empty `name` leaves the label out."""

    name: str
    why: str = ""


LabelMap = dict[str, dict[str, Choice]]
"""By set, and by that set's label."""


def common_labels(mapping: LabelMap) -> list[Label]:
    """What the sets call a label may be what the base weights call it."""
    synonyms: dict[str, list[str]] = {}
    for label, choice in (pair for own in mapping.values() for pair in own.items() if pair[1].name):
        synonyms.setdefault(choice.name, []).append(label)
    if not 0 < len(synonyms) <= MAX_LABELS:
        raise SalvError(f"The mapping must leave 1 to {MAX_LABELS} labels, and leaves {len(synonyms)}.")
    return [Label(name, tuple(sorted(set(own)))) for name, own in synonyms.items()]


def as_yaml(mapping: LabelMap) -> str:
    def quoted(text: str) -> str:
        return str(yaml.safe_dump(text, default_style='"', allow_unicode=True, width=10**9)).strip()

    lines = []
    for source, own in mapping.items():
        lines.append(f"\n{quoted(source)}:")
        for label, (name, why) in own.items():
            comment = "".join(c if c.isprintable() else " " for c in why)
            lines.append(f"  {quoted(label)}: {quoted(name)}" + (f"  # {comment}" if why else ""))
    return _HEADING + "\n".join(lines) + "\n"


class _Loader(yaml.BaseLoader):  # type: ignore[misc]
    """Every value is text, even "no" and "007". A key that is given twice is refused, where YAML would drop one."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[object, object]:
        found: dict[object, object] = super().construct_mapping(node, deep)
        if len(found) < len(node.value):
            raise yaml.YAMLError(f"a name is listed twice, below line {node.start_mark.line}")
        return found


def read_mapping(path: Path, labels: Mapping[str, Sequence[str]]) -> LabelMap:
    """`labels` are by set. Each must be in the file, in any letter case."""
    try:
        document = yaml.load(read_bytes(path), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise SalvError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    mapping: LabelMap = {}
    spellings: dict[str, str] = {}
    for source, section in _by_name(document, list(labels), path, "the data set").items():
        mapping[source] = {}
        for label, name in _by_name(section or {}, labels[source], path, f"{source}'s label").items():
            if not isinstance(name, str):
                raise SalvError(f"In {path}, {source}'s label {label!r} must become one label, and not a list.")
            name = "" if name in ("~", "null") else name.strip()
            mapping[source][label] = Choice(spellings.setdefault(fold(name), name))
    return mapping


def _by_name(section: object, names: Sequence[str], path: Path, what: str) -> dict[str, object]:
    if not isinstance(section, dict):
        raise SalvError(f"In {path}, {what} must be followed by a colon and its mapping, as in the proposed file.")
    folded = {fold(name): name for name in names}
    found = {key if key in names else folded.get(fold(key), key): value for key, value in section.items()}
    if strangers := [key for key in found if key not in names]:
        raise SalvError(
            f"{path} lists {what} {strangers[0]!r}, which does not exist. There is: {', '.join(names[:20])}."
        )
    if missing := [name for name in names if name not in found]:
        raise SalvError(f"{path} does not list {what} {missing[0]!r}. Add it; or delete the file, for a new proposal.")
    return {name: found[name] for name in names}
