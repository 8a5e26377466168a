from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from salv.backend.label_studio.config import parse_config
from salv.backend.label_studio.results import to_prediction
from salv.backend.label_studio.suggestions import suggest
from salv.core.boxes import Boxes
from salv.core.classes import best, in_words, likeliest, pool
from salv.core.errors import SalvError
from salv.core.frames import Check, Frame, Sighting
from salv.core.progress import no_progress
from salv.core.slips import Slip
from salv.core.survey import Survey
from salv.tracking.tracker import track
from salv.workflows.misses import find_misses
from salv.workflows.naming import CROPS_A_TRACK, Namer
from salv.workflows.slips import Slips
from tests.label_studio.studio import config_of

LABELS = {"king", "queen", "jack"}
CONFIG = parse_config(config_of("king", "queen", "jack"))
BOX = [0.1, 0.1, 0.3, 0.4]
FRAMES = [Frame("clip", number) for number in range(30)]


class Opinionated:
    """Stands for a classifier that says the same of every crop, and counts them."""

    def __init__(self, **chances):
        self.labels, self.chances, self.crops = list(chances), chances, 0

    def classify(self, boxes, count=1):
        for key, *_ in boxes:
            self.crops += 1
            yield key, self.chances


def sighting(box=BOX, **chances):
    return Sighting(Boxes.of(box, [best(chances)], [0.9], classes=[chances]), 100, 100)


def namer(classifier):
    return Namer(classifier, LABELS, lambda frames: ((frame, None) for frame in frames), no_progress)


@given(st.integers(0, 2**32 - 1), st.integers(2, 30))
def test_pooling_gives_probabilities_whatever_the_order(seed, count):
    random = np.random.default_rng(seed)
    opinions = [likeliest(zip(map(str, range(count)), random.dirichlet([0.3] * count), strict=True)) for _ in range(4)]
    pooled = pool(opinions, [0.25] * 4)
    assert 0 < sum(pooled.values()) <= 1.0001
    assert list(pooled.values()) == sorted(pooled.values(), reverse=True)
    assert pooled[best(pooled)] == pytest.approx(pool(opinions[::-1], [0.25] * 4)[best(pooled)], abs=1e-4)
    assert best(pool([opinions[0]] * 3, [1 / 3] * 3)) == best(opinions[0])


def test_the_labels_that_an_opinion_leaves_out_keep_their_share():
    vague = likeliest((str(number), 0.2 if number == 0 else 0.02) for number in range(41))
    assert pool([vague, {}], [1, 0.1]) == pytest.approx(vague)


@pytest.mark.parametrize(
    ("detected", "by_looks", "label"),
    [
        ({"king": 0.55, "queen": 0.45}, {"queen": 0.95, "king": 0.05}, "queen"),
        ({"king": 0.97, "queen": 0.03}, {"queen": 0.55, "king": 0.45}, "king"),
        ({"jack": 0.8, "king": 0.1, "queen": 0.1}, {"queen": 0.999, "king": 0.001}, "jack"),
        ({"king": 0.6, "queen": 0.4}, {"gone": 0.9, "queen": 0.09, "king": 0.01}, "queen"),
    ],
    ids=["surer classifier", "surer detector", "label without crops", "label that left the project"],
)
def test_the_surer_opinion_wins(detected, by_looks, label):
    [seen] = namer(Opinionated(**by_looks)).name({FRAMES[0]: sighting(**detected)}).values()
    assert seen.boxes.labels.tolist() == [label]
    assert seen.boxes.classes[0].keys() == detected.keys()


def test_a_track_gets_one_class_from_a_few_crops_unless_a_person_named_it():
    seen = [sighting(king=0.6, queen=0.4) if number % 3 else sighting(queen=0.55, king=0.45) for number in range(30)]

    def labels(classifier, checks):
        tracked = dict(zip(FRAMES, track(seen, checks, 0.2), strict=True))
        return [label for own in namer(classifier).name(tracked).values() for label in own.boxes.labels]

    classifier = Opinionated(queen=0.9, king=0.1)
    assert labels(None, {}) == ["king"] * 30
    assert labels(classifier, {}) == ["queen"] * 30
    assert labels(classifier, {4: Check(Boxes.of(BOX, ["jack"]), frozenset(LABELS))}) == ["jack"] * 30
    assert classifier.crops == CROPS_A_TRACK


def test_the_score_and_the_runners_up_reach_the_editor():
    [region] = to_prediction(sighting(king=0.6, queen=0.395, jack=0.005), CONFIG, 1)["result"]
    assert (region["score"], region["meta"]) == (0.54, {"text": ["SALV: king 60%, queen 40%"]})


def test_a_drawn_box_stays_plain_when_the_classifier_is_not_sure():
    chances = {"king": 0.4, "queen": 0.35, "jack": 0.25}
    part = {"id": "a", "type": "rectangle", "to_name": "image", "value": {"x": 1, "y": 1, "width": 9, "height": 9}}
    assert suggest([part], CONFIG, lambda _: [chances]) == [part | {"meta": {"text": [f"SALV: {in_words(chances)}"]}}]
    assert in_words(chances) == "not sure: king 40%, queen 35%, jack 25%"
    assert suggest([part], CONFIG, lambda _: []) == [part]


BOXED, EMPTY = Check(Boxes.of(BOX, ["king"]), frozenset(LABELS)), Check(Boxes.of(), frozenset(LABELS))


@pytest.mark.parametrize(
    ("check", "last_seen", "missed"),
    [
        (EMPTY, 29, True),
        (BOXED, 29, False),
        (replace(BOXED, boxes=Boxes.of(BOX, ["queen"])), 29, False),
        (replace(EMPTY, unknown=np.array([BOX])), 29, False),
        (replace(EMPTY, labels=frozenset({"queen"})), 29, False),
        (EMPTY, 14, False),
    ],
    ids=["no box", "boxed", "boxed as another", "unknown region", "not checked for it", "gone by then"],
)
def test_a_missing_box_is_found_only_where_a_track_passes_the_check(check, last_seen, missed):
    seen = {f: sighting(king=1) if f.number <= last_seen else Sighting(Boxes.of(), 100, 100) for f in FRAMES}
    survey = Survey([], {"clip": 30}, checks={FRAMES[0]: EMPTY, FRAMES[12]: BOXED, FRAMES[15]: check})
    found = list(find_misses(list(survey.checks), survey, lambda _: seen))
    assert [(slip.frame, slip.kind, slip.suggested) for slip in found] == [(FRAMES[15], "missing box", "king")] * missed


def test_a_slip_leaves_the_list_when_mended_and_stays_off_it_when_dismissed(tmp_path):
    slips = Slips(tmp_path)
    wrong = Slip(frame=FRAMES[1], xyxyn=BOX, label="king", suggested="queen", chance=0.9)
    missing = Slip(frame=FRAMES[2], xyxyn=BOX, label=None, suggested="king", chance=0.95)
    checks = {FRAMES[1]: BOXED, FRAMES[2]: EMPTY}
    slips.record_disputes([wrong])
    slips.record_misses([missing], checks)
    slips.follow(checks)
    assert [slip["id"] for slip in slips.documents()] == [missing.id, wrong.id]
    assert slips.unexamined(checks) == [FRAMES[2]]

    with pytest.raises(SalvError, match="nothing was dismissed"):
        slips.dismiss([wrong.id, "other"])
    slips.dismiss([wrong.id])
    slips.record_disputes([wrong.model_copy(update={"xyxyn": [0.11, 0.1, 0.3, 0.4]})])
    assert [slip["id"] for slip in slips.documents()] == [missing.id]
    slips.follow(checks | {FRAMES[2]: BOXED})
    assert not slips.documents()
    slips.follow(checks)
    assert [slip["id"] for slip in slips.documents()] == [missing.id]
