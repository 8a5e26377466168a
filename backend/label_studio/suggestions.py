"""The interactive protocol: a class for each plain box that a person has just drawn.

When a reply is accepted, the editor deletes every region that was drawn with Auto-Detect, and puts in those of the
reply. So a reply repeats all that it was asked about, whether or not it can name it.
"""

from collections.abc import Callable, Sequence

from salv.backend.label_studio.config import Config
from salv.backend.label_studio.results import labelled, note_on
from salv.backend.remote import Json
from salv.core.boxes import Floats, corners
from salv.core.classes import SURE_CHANCE, Chances, best, certainty
from salv.corpus.regions import corners_of

# Far above what a person draws between two answers.
_MOST_BOXES = 200


def suggest(parts: Sequence[Json], config: Config, classify: Callable[[Floats], Sequence[Chances]]) -> list[Json]:
    """Take the editor's results. A box that SALV is not sure of stays plain, with the likeliest labels as its note."""
    named = {str(part.get("id")) for part in parts if str(part.get("type")).endswith("labels")}
    plain = [
        (place, box)
        for place, part in enumerate(parts)
        if (part.get("type"), part.get("to_name")) == ("rectangle", config.image) and str(part.get("id")) not in named
        if isinstance(part.get("value"), dict) and (box := corners_of(part))
    ][-_MOST_BOXES:]
    found = classify(corners([box for _, box in plain]).clip(0, 1)) if plain else []
    opinions = {place: chances for (place, _), chances in zip(plain, found, strict=False) if chances}
    reply = []
    for place, part in enumerate(parts):
        if (chances := opinions.get(place)) is None:
            reply.append(part)
        elif certainty(chances) < SURE_CHANCE:
            reply.append(part | note_on(chances))
        else:
            reply += labelled(part | note_on(chances) | {"score": certainty(chances)}, best(chances), config)
    return reply
