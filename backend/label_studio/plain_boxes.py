"""The tag that lets a person draw a box before choosing its label, and so get a class from SALV."""

from collections.abc import Iterator
from functools import partial
from xml.parsers.expat import ParserCreate
from xml.sax.saxutils import quoteattr

from salv.backend.label_studio.api import Api, ApiError, Json
from salv.backend.label_studio.changes import Change
from salv.backend.label_studio.config import PLAIN_BOX, parse_config


def tag_for(image: str) -> str:
    return f'<Rectangle name="{PLAIN_BOX}" toName={quoteattr(image)} smartOnly="true"/>'


def plan_adding(api: Api, remote: Json, wanted: bool) -> Iterator[Change]:
    """The labelling config is the team's own, so it changes only on request."""
    xml = remote["label_config"]
    config = parse_config(xml)
    if config.is_video or config.has_plain_boxes or (len(config.labels) < 2 and not wanted):
        return
    # Auto-Detect offers the tools in the order of their tags, so this one goes before the labels.
    tag = tag_for(config.image)
    if wanted:
        yield Change(f"Add {tag} to the labelling config.", partial(_save, api, remote, _insert(tag, xml)))
    else:
        yield Change(
            "The labelling config is left as it is. For annotators to draw a plain box and get its class, connect "
            f"again with --suggest-classes, which adds {tag} to it."
        )


def plan_removing(api: Api, remote: Json) -> Iterator[Change]:
    xml = remote["label_config"]
    if PLAIN_BOX in xml and (tag := tag_for(parse_config(xml).image)) in xml:
        yield Change(
            f"Remove {tag} from the labelling config, unless a saved box was drawn with it.",
            partial(_remove, api, remote, xml.replace(f"{tag}\n  ", "").replace(tag, "")),
        )


def _insert(tag: str, xml: str) -> str:
    """Put a tag first in the outermost one, and leave every other character as it was written."""
    parser, starts = ParserCreate(), []
    parser.StartElementHandler = lambda *_: starts.append(parser.CurrentByteIndex)
    content = xml.strip().encode()
    parser.Parse(content, True)
    return f"{content[: starts[1]].decode()}{tag}\n  {content[starts[1] :].decode()}"


def _save(api: Api, remote: Json, xml: str) -> None:
    api.patch(f"api/projects/{remote['id']}/", label_config=xml)


def _remove(api: Api, remote: Json, xml: str) -> None:
    try:
        _save(api, remote, xml)
    except ApiError as error:
        # Label Studio refuses a config that would orphan an annotation or a draft.
        if error.status != 400:
            raise
