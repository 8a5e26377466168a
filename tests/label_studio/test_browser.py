import numpy as np
import pytest
from playwright.sync_api import expect

from tests import scenes
from tests.label_studio.browser import drag, open_queue
from tests.label_studio.studio import boxes_of


def on_screen(page, frame):
    """Wait for a frame, and return the boxes that the editor holds."""
    page.wait_for_function(
        "frame => window.Htx?.task?.dataObj.frame === frame && Htx.annotationStore.selected?.regions.length"
        " && Htx.annotationStore.selected.names.get('image').imageIsLoaded",
        arg=frame,
    )
    page.wait_for_timeout(1000)
    return boxes_of(page.evaluate("Htx.annotationStore.selected.serializeAnnotation()"))


def test_the_whole_loop_in_a_browser(page, new_project, clip, tmp_path):
    project = new_project("Car", "drone")
    project.connect("--selector", "max-dial")
    project.salv("import", clip)

    def truth(frame):
        return scenes.renamed(scenes.only(scenes.clip_frame(frame)[1], "car", "drone"), car="Car")

    open_queue(page, project)
    proposed = on_screen(page, 0)
    assert scenes.agree(proposed, scenes.only(truth(0), "Car"))
    page.screenshot(path=tmp_path / "proposed.png")

    [drone] = scenes.only(truth(0), "drone").xyxyn
    page.keyboard.press("2")
    drag(page, drone[:2], drone[2:])
    page.keyboard.press("Escape")
    middle = proposed.xyxyn[0].reshape(2, 2).mean(0)
    drag(page, middle, middle + np.array([0.01, 0]))
    page.screenshot(path=tmp_path / "corrected.png")
    page.get_by_label("Submit current annotation").click()
    assert on_screen(page, 119).labels.tolist() == ["Car"]
    project.wait_for(checked=1)
    [check] = project.checks().values()
    assert scenes.agree(check.boxes, truth(0))
    assert scenes.only(check.boxes, "Car").xyxyn[0, 0] == pytest.approx(proposed.xyxyn[0, 0] + 0.01, abs=0.004)

    before = project.version()
    page.goto(f"/projects/{project.id}/settings/ml")
    page.get_by_label("Machine learning model options").click()
    page.get_by_text("Start Training", exact=True).click()
    page.get_by_role("button", name="Start Training").click()
    expect(page.get_by_text("Request Sent")).to_be_visible(timeout=60_000)
    project.wait_for(model=1)
    assert project.version() > before

    open_queue(page, project)
    assert scenes.agree(on_screen(page, 119), truth(119))
    page.screenshot(path=tmp_path / "learnt.png")
    page.get_by_label("Submit current annotation").click()
    assert scenes.agree(on_screen(page, 59), truth(59))
