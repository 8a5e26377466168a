"""Getting a person's word on the common labels."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from salv.core.errors import SalvError
from salv.core.files import write_atomically
from salv.workflows.uniting.mapping import LabelMap, as_yaml, read_mapping
from salv.workflows.uniting.union import Union

MAPPING_FILE = "mapping.yaml"

Confirm = Callable[[Sequence[str]], bool]
"""Shows a proposal, and tells whether it is accepted."""


def find_mapping(union: Union, given: Path | None, out: Path, folder: Path) -> tuple[LabelMap, bool]:
    """A mapping file is the person's word once they have named, changed or accepted it. Then it is never replaced."""
    written, proposed = out / MAPPING_FILE, folder / "unconfirmed.yaml"
    if given and not (written.exists() and given.samefile(written)):
        mapping = read_mapping(given, union.labels)
        if not written.exists() or (proposed.exists() and proposed.read_bytes() == written.read_bytes()):
            write_atomically(written, as_yaml(mapping).encode())
        proposed.unlink(missing_ok=True)
        return mapping, True
    if written.exists() and (given or not (proposed.exists() and proposed.read_bytes() == written.read_bytes())):
        proposed.unlink(missing_ok=True)
        return read_mapping(written, union.labels), True
    mapping = union.propose_mapping()
    for path in (proposed, written):
        write_atomically(path, as_yaml(mapping).encode())
    return mapping, False


def confirm_mapping(union: Union, proposal: LabelMap, confirm: Confirm, out: Path, folder: Path) -> LabelMap:
    written, members = out / MAPPING_FILE, defaultdict(list)
    for source, own in proposal.items():
        for label, (name, why) in own.items():
            members[name].append((f"{source}: {label}", why))
    joined = {name: own for name, own in members.items() if len(own) > 1 or "CHECK" in own[0][1]}
    lines = [f"{len(members)} labels are proposed, of which {len(members) - len(joined)} are in one set only:"]
    for name, group in joined.items():
        check = "  CHECK" if any("CHECK" in why for _, why in group) else ""
        lines.append(f"  {name}  <-  {', '.join(member for member, _ in group)}{check}")
    if not confirm([*lines, f"{written} has the reasons, and can be edited now."]):
        raise SalvError(
            f"The mapping is not confirmed. Edit {written} if need be, and run this again with --map {written}."
        )
    (folder / "unconfirmed.yaml").unlink()
    is_edited = written.read_bytes() != as_yaml(proposal).encode()
    return read_mapping(written, union.labels) if is_edited else proposal
