import cv2
import numpy as np
import pytest
import supervision
from hypothesis import given
from hypothesis import strategies as st

from salv.backend.label_studio.config import parse_config
from salv.backend.label_studio.results import read_result, to_prediction, version_name
from salv.core.boxes import Boxes, iou
from salv.core.errors import SalvError
from salv.core.frames import Check, Sighting
from salv.core.labels import Label, classes_for

IMAGE = '<Image name="i" value="$image"/>'
TAGS = '<Label value="a"/><Label value="b" alias="B"/>'
TOGETHER = parse_config(f'<View>{IMAGE}<RectangleLabels name="l" toName="i">{TAGS}</RectangleLabels></View>')
APART = parse_config(f'<View>{IMAGE}<Rectangle name="r" toName="i"/><Labels name="l" toName="i">{TAGS}</Labels></View>')

starts, extents = st.floats(0, 0.5), st.floats(0.01, 0.5)
boxes = st.lists(st.tuples(starts, starts, extents, extents, st.sampled_from("aB")), max_size=6).map(
    lambda rows: Boxes.of([(x, y, x + w, y + h) for x, y, w, h, _ in rows], [row[4] for row in rows])
)


def region(kind="rectanglelabels", name="x", **value):
    return {"id": name, "to_name": "i", "type": kind, "original_width": 400, "original_height": 200, "value": value}


@given(boxes, boxes)
def test_iou_agrees_with_supervision(first, second):
    expected = supervision.box_iou_batch(first.xyxyn * 1000, second.xyxyn * 1000)
    assert np.allclose(iou(first.xyxyn, second.xyxyn), expected, atol=1e-4)


@pytest.mark.parametrize("xyxyn", [[(0.5, 0, 0.4, 1)], [(0, 0, np.nan, 1)], []])
def test_malformed_boxes_are_refused(xyxyn):
    with pytest.raises(ValueError):
        Boxes.of(xyxyn, ["a"])


@given(boxes)
def test_fingerprint_ignores_order_but_not_a_deletion(drawn):
    def fingerprint(order):
        return Check(drawn[order], frozenset()).fingerprint

    order = np.arange(len(drawn))
    assert fingerprint(order) == fingerprint(order[::-1])
    assert (fingerprint(order) == fingerprint(order[1:])) == (len(drawn) == 0)


@pytest.mark.parametrize("config", [TOGETHER, APART], ids=["RectangleLabels", "Rectangle and Labels"])
@given(boxes)
def test_boxes_survive_the_trip_through_label_studio_regions(config, drawn):
    back = read_result(to_prediction(Sighting(drawn, 64, 48), config, 1)["result"], config).boxes
    assert np.allclose(back.xyxyn, drawn.xyxyn, atol=1e-5)
    assert back.labels.tolist() == drawn.labels.tolist()


@given(st.floats(0, 360))
def test_a_rotated_region_becomes_the_upright_box_around_it(degrees):
    turned = region(x=50, y=50, width=10, height=30, rotation=degrees, rectanglelabels=["a"])
    matrix = cv2.getRotationMatrix2D((200, 100), -degrees, 1)
    points = np.array([(200, 100, 1), (240, 100, 1), (200, 160, 1), (240, 160, 1)]) @ matrix.T / (400, 200)
    assert np.allclose(read_result([turned], TOGETHER).boxes.xyxyn, [*points.min(0), *points.max(0)])


def test_what_is_not_a_labelled_box_is_not_taken_for_background():
    bare = region("rectangle", x=0, y=0, width=50, height=50)
    outline = region("polygonlabels", "y", points=[[1, 1], [2, 2], [1, 2]], polygonlabels=["a"])
    reading = read_result([bare, outline, {"type": "relation"}, "junk"], APART)
    assert (len(reading.boxes), reading.unknown, reading.unsure) == (0, [[0, 0, 0.5, 0.5]], ["a"])


def test_imported_boxes_that_share_an_id_are_all_kept():
    regions = [region(x=x, y=0, width=5, height=5, rectanglelabels=["a"]) for x in (0, 50)]
    assert len(read_result(regions, TOGETHER).boxes) == 2


def test_labels_match_classes_by_value_alias_and_predicted_values_in_any_case():
    tags = '<View><Label value="Vehicle" predicted_values="CAR, truck"/></View><Label value="Traffic_Light" alias="T"/>'
    config = parse_config(f'<View>{IMAGE}<RectangleLabels name="l" toName="i">{tags}</RectangleLabels></View>')
    classes = ["car", "traffic light", "truck"]
    assert {label.name: label.among(classes) for label in config.labels} == {"Vehicle": [0, 2], "T": [1]}
    assert Label("bus").among(classes) == []


def test_everyday_words_find_the_classes_that_no_label_has_named():
    labels = [Label(name) for name in ("Pedestrians", "VEHICLE", "Bus", "dogs", "glass")]
    found = classes_for(labels, ["person", "car", "bus", "truck", "dog"])
    assert found == {"Pedestrians": [0], "VEHICLE": [1, 3], "Bus": [2], "dogs": [4], "glass": []}


@pytest.mark.parametrize("xml", ["<View", f"<View>{IMAGE}</View>", '<!DOCTYPE v [<!ENTITY e "x">]><View>&e;</View>'])
def test_a_config_without_boxes_is_refused(xml):
    with pytest.raises(SalvError, match="labelling config"):
        parse_config(xml)


@given(st.integers(0, 2**33), st.integers(1, 10**8))
def test_a_later_revision_has_a_greater_name(revision, later):
    assert version_name(revision + later) > version_name(revision)
