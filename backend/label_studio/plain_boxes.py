"""The tag that lets a person draw a box before choosing its label, and so get a class from SALV."""

from collections.abc import Iterator
from functools import partial
from xml.parsers.expat import ParserCreate
from xml.sax.saxutils import quoteattr

from salv.backend.changes import Change
from salv.backend.label_studio.api import Api
from salv.backend.label_studio.config import PLAIN_BOX, parse_config
from salv.backend.remote import ApiError, Json

# On the next task the editor brings Auto-Detect back for whichever rectangle tag is smart, and <RectangleLabels>
# can't draw without a label. The single quotes tell this attribute from one that a person wrote.
_NOT_SMART = " smart='false'"


def plan_adding(api: Api, remote: Json, wanted: bool) -> Iterator[Change]:
    """The labelling config is the team's own, so it changes only on request."""
    xml = remote["label_config"]
    config = parse_config(xml)
    if config.is_video or config.has_plain_boxes or (len(config.labels) < 2 and not wanted):
        return
    tag = _tag_for(config.image)
    addition = f"{tag} to the labelling config, and{_NOT_SMART} to its <RectangleLabels>"
    if wanted:
        yield Change(f"Add {addition}.", partial(_save, api, remote, _with_tag(tag, xml)))
    else:
        yield Change(f"For a drawn box to get its class, connect again with --suggest-classes. That adds {addition}.")


def plan_removing(api: Api, remote: Json) -> Iterator[Change]:
    xml = remote["label_config"]
    if PLAIN_BOX in xml and (tag := _tag_for(parse_config(xml).image)) in xml:
        before = xml.replace(f"{tag}\n  ", "").replace(tag, "").replace(_NOT_SMART, "")
        try:
            api.post(f"api/projects/{remote['id']}/validate/", {"label_config": before})
        except ApiError as error:
            if error.status != 400:
                raise
            yield Change(f"Keep {tag} in the labelling config, since annotations or drafts have boxes drawn with it.")
        else:
            yield Change(f"Remove {tag} from the labelling config.", partial(_save, api, remote, before))


def _tag_for(image: str) -> str:
    return f'<Rectangle name="{PLAIN_BOX}" toName={quoteattr(image)} smartOnly="true"/>'


def _with_tag(tag: str, xml: str) -> str:
    """Put the tag first, since Auto-Detect offers tools in that order. All that was written stays as it was."""
    parser, content = ParserCreate(), xml.strip().encode()
    starts: list[int] = []
    additions: dict[int, str] = {}

    def note(name: str, attributes: dict[str, str]) -> None:
        starts.append(parser.CurrentByteIndex)
        if name.lower() == "rectanglelabels" and "smart" not in map(str.lower, attributes):
            additions[starts[-1] + len(f"<{name}")] = _NOT_SMART

    parser.StartElementHandler = note
    parser.Parse(content, True)
    for place, text in sorted((additions | {starts[1]: f"{tag}\n  "}).items(), reverse=True):
        content = content[:place] + text.encode() + content[place:]
    return content.decode()


def _save(api: Api, remote: Json, xml: str) -> None:
    api.patch(f"api/projects/{remote['id']}/", label_config=xml)
