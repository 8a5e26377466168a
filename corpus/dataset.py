"""Opening a data set as people keep it. Whatever is skipped or mended is counted."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from salv.core.boxes import Boxes, Floats, areas, corners
from salv.core.errors import SalvError
from salv.core.images import orientation_of, upright_size
from salv.core.labels import MAX_LABELS, fold
from salv.core.progress import Progress, no_progress
from salv.core.video import Video
from salv.corpus.finding import Images
from salv.corpus.formats import FORMATS, read_listings, root_of
from salv.corpus.listing import Entry, Listing, Notes, split_of
from salv.corpus.picture import Picture

# Tools round, and some count pixels from 1.
_SLACK_PIXELS = 1.01
# How the corners of a box move when EXIF orientation 5 to 8 is applied: x and y swap, and these are then mirrored.
_MIRRORED = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


@dataclass(frozen=True)
class DataSet:
    """A picture that is not `checked` may lack boxes of any label."""

    name: str
    format: str
    labels: list[str]
    pictures: list[Picture]
    notes: list[str]


class _Found(NamedTuple):
    entry: Entry
    name: str
    path: Path
    size: tuple[int, int]


def open_dataset(path: Path, progress: Progress = no_progress) -> DataSet:
    """Of several copies in different formats, take the one nearest the top, and compare the others with it."""
    main, *copies = read_listings(path, progress)
    images = Images(root_of(path), main.notes)
    labels, pictures = _resolve(main, images, progress)
    if not pictures:
        example = f", such as {main.entries[0].file_name}," if main.entries else ""
        raise SalvError(f"None of the images that {path} lists{example} is there. {' '.join(main.notes.lines())}")
    if len(labels) > MAX_LABELS:
        raise SalvError(f"{path} has more than {MAX_LABELS} labels, which is SALV's limit.")
    compared = [_compare(pictures, _resolve(copy, images, no_progress)[1], copy) for copy in copies]
    pictures += _unlisted(main, images, pictures)
    name = path.resolve().name if path.is_dir() else f"{path.resolve().parent.name}-{path.stem}"
    return DataSet(name, main.format, labels, pictures, [*main.notes.lines(), *compared])


def _resolve(listing: Listing, images: Images, progress: Progress) -> tuple[list[str], list[Picture]]:
    found = list(_find(listing, images, progress))
    spellings = {fold(label): label for label in listing.labels[::-1]}
    declared = set(listing.labels)

    def spelt(label: str, place: str) -> str:
        known = label if label in declared else spellings.setdefault(fold(label), label.strip())
        listing.notes.add("Labels that differ only in letter case or spaces, made one", place, int(known != label))
        return known

    is_scaled = _drawn_on_stated_size(found)
    pictures = []
    for own in found:
        xyxyn = _in_shares(own, is_scaled, listing.notes)
        labels = [spelt(mark.label, own.name) for mark in own.entry.marks]
        pictures.append(_picture(own, xyxyn, labels, listing.notes))
    used = sorted({label for own in pictures for boxes in (own.boxes, own.crowds) for label in boxes.labels.tolist()})
    return [label for label in dict.fromkeys([*listing.labels, *used]) if label], pictures


def _find(listing: Listing, images: Images, progress: Progress) -> Iterator[_Found]:
    notes, taken = listing.notes, set()

    @cache
    def video(name: str) -> tuple[int, tuple[int, int]]:
        opened = Video(images.root / name)
        [(_, first)] = opened.read([0])
        return opened.length, (first.shape[1], first.shape[0])

    # Of two lists of one image, such as COCO's instances and key points, the fuller one counts.
    order = sorted(range(len(listing.entries)), key=lambda place: -len(listing.entries[place].marks))
    found: dict[int, _Found] = {}
    for done, place in enumerate(order, 1):
        progress("Finding images", done, len(order))
        entry = listing.entries[place]
        fits = images.find(entry)
        try:
            if len(fits) == 1 and fits[0] not in taken:
                taken.add(fits[0])
                path = images.root / fits[0]
                found[place] = _Found(entry, fits[0], path, upright_size(path, fits[0]))
            elif fits:
                kind = "of an image that is listed twice" if len(fits) == 1 else "whose name fits several images"
                notes.add(f"Annotations skipped, {kind}", entry.file_name)
            elif (film := images.video_of(entry)) and 0 <= (entry.frame or 0) < video(film)[0]:
                name = f"{film.rpartition('.')[0]}_{entry.frame:06d}.jpg"
                found[place] = _Found(replace(entry, video=film), name, images.root / film, video(film)[1])
            else:
                notes.add("Annotations skipped, whose image is missing", entry.file_name)
        except SalvError as error:
            notes.add("Images skipped, that can't be read", str(error))
    return (found[place] for place in sorted(found))


def _ratio(own: _Found) -> tuple[float, ...]:
    return tuple(np.round(np.divide(own.entry.size or own.size, own.size), 2).tolist())


def _drawn_on_stated_size(found: Sequence[_Found]) -> dict[tuple[float, ...], bool]:
    """Where the stated size is not the image's, either the image was scaled since or the size is just wrong.

    Boxes fill the picture that they were drawn on, so of the two take the smaller one that holds them all.
    """
    fits: dict[tuple[float, ...], list[bool]] = defaultdict(lambda: [True, True])
    for own in (own for own in found if own.entry.size not in (None, own.size)):
        reach = corners([mark.xyxy for mark in own.entry.marks])[:, 2:].max(0, initial=0) * 0.95
        for place, size in enumerate((own.entry.size, own.size)):
            fits[_ratio(own)][place] &= bool((reach <= np.array(size)).all())
    return {ratio: stated and (not real or ratio[0] * ratio[1] <= 1) for ratio, (stated, real) in fits.items()}


def _in_shares(own: _Found, is_scaled: dict[tuple[float, ...], bool], notes: Notes) -> Floats:
    entry, xyxy = own.entry, corners([mark.xyxy for mark in own.entry.marks])
    if entry.in_shares:
        return xyxy
    if entry.size in (None, own.size):
        return xyxy / np.tile(own.size, 2)
    assert entry.size
    if entry.size == own.size[::-1] and (mirrored := _MIRRORED.get(0 if entry.video else orientation_of(own.path))):
        notes.add("Images whose boxes were drawn before EXIF turned them, and are turned too", own.name)
        swapped = (xyxy / np.tile(entry.size, 2)).reshape(-1, 2, 2)[..., ::-1]
        return np.sort(np.where(mirrored, 1 - swapped, swapped), axis=1).reshape(-1, 4)
    if is_scaled[_ratio(own)]:
        notes.add("Images of another size than stated, whose boxes were scaled to fit", own.name)
        return xyxy / np.tile(entry.size, 2)
    notes.add("Images of another size than stated, whose boxes fit as they are", own.name)
    return xyxy / np.tile(own.size, 2)


def _picture(own: _Found, xyxyn: Floats, labels: Sequence[str], notes: Notes) -> Picture:
    entry, cut = own.entry, np.nan_to_num(xyxyn).clip(0, 1)
    kept = np.flatnonzero((areas(cut) > 0) & np.isfinite(xyxyn).all(1) & np.array(labels, object).astype(bool))
    notes.add("Boxes skipped, with no area in the image or no label", own.name, len(cut) - len(kept))
    notes.add("Boxes cut to the image's edge", own.name, int((abs(cut - xyxyn)[kept] > 1e-5).any(1).sum()))
    rows = {(*cut[place].tolist(), labels[place]): place for place in kept[::-1].tolist()}
    notes.add("Boxes skipped, that are listed twice", own.name, len(kept) - len(rows))
    places = sorted(rows.values(), key=lambda place: (entry.marks[place].crowd, place))
    marks = [entry.marks[place] for place in places]
    scores = np.nan_to_num([1.0 if mark.score is None else mark.score for mark in marks]).clip(0, 1)
    both = Boxes.of(cut[places], [labels[place] for place in places], scores, [mark.track for mark in marks])
    count = sum(not mark.crowd for mark in marks)
    notes.add("Boxes that a model proposed, and that stay marked so", own.name, sum(m.score is not None for m in marks))
    return Picture(
        own.name,
        *own.size,
        boxes=both[:count],
        checked=entry.checked,
        proposed=np.array([mark.score is not None for mark in marks[:count]], bool),
        crowds=both[count:],
        origins=[mark.origin for mark in marks] if any(mark.origin for mark in marks) else (),
        video=entry.video,
        frame=entry.frame,
        split=split_of(own.name.rpartition("/")[0], "" if entry.listed_in == entry.file_name else _split_file(entry)),
        path=own.path,
    )


def _split_file(entry: Entry) -> str:
    """A file of one image is named for that image, and not for a split."""
    return entry.listed_in.rpartition("/")[0] if entry.alias and not entry.in_shares else entry.listed_in


def _unlisted(listing: Listing, images: Images, pictures: Sequence[Picture]) -> Iterator[Picture]:
    """With a file for each image, one that has none was never labelled. A list leaves others out on purpose."""
    listed, notes = {picture.file_name for picture in pictures}, listing.notes
    for name in (name for name in images.names if name not in listed and not images.are_beside):
        if listing.format not in ("voc", "labelme", "yolo"):
            notes.add("Images left out, that no annotation lists", name)
            continue
        try:
            size = upright_size(images.root / name, name)
        except SalvError:
            notes.add("Images left out, that no annotation lists", name)
            continue
        notes.add("Images without a label file, taken as not labelled yet", name)
        split = split_of(name.rpartition("/")[0])
        yield Picture(name, *size, Boxes.of(), False, np.zeros(0, bool), split=split, path=images.root / name)


def _compare(pictures: Sequence[Picture], others: Sequence[Picture], copy: Listing) -> str:
    theirs, title = {own.file_name: own for own in others}, FORMATS[copy.format].title
    differing = [own.file_name for own in pictures if not _have_same_boxes(own, theirs.get(own.file_name))]
    differing += sorted(theirs.keys() - {own.file_name for own in pictures})
    where = f"The {title} copy at {copy.files[0]} was not used"
    if not differing:
        return f"{where}. It has the same boxes, to a pixel."
    return f"{where}. It lacks, adds or differs on {len(differing)} images (first {differing[0]}). Name it to use it."


def _have_same_boxes(one: Picture, other: Picture | None) -> bool:
    if other is None or len(one.boxes) != len(other.boxes):
        return False
    gaps = abs(one.boxes.xyxyn[:, None] - other.boxes.xyxyn) * np.tile((one.width, one.height), 2)
    same = (gaps.max(2, initial=0) <= _SLACK_PIXELS) & (one.boxes.labels[:, None] == other.boxes.labels)
    return bool(same.any(0).all() and same.any(1).all())
