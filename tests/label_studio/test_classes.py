import pytest
from playwright.sync_api import expect

from salv.core.images import encode_jpeg
from tests import scenes
from tests.label_studio.browser import drag
from tests.label_studio.studio import boxes_of, config_of, regions_of
from tests.support import eventually

# The base detector knows none of these names.
NAMES = {"person": "pea", "car": "<b>brick</b>", "truck": "slate", "drone": "sun"}
TAGS = ["pea", "&lt;b&gt;brick&lt;/b&gt;", "slate", "sun"]


def scene(seed):
    pixels, boxes = scenes.scene(seed, list(NAMES))
    return encode_jpeg(pixels), scenes.renamed(boxes, **NAMES)


def open_task(page, address):
    page.goto(address)
    page.wait_for_function("window.Htx?.annotationStore.selected?.names.get('image').imageIsLoaded")
    page.wait_for_timeout(1000)


def press(page, key):
    page.evaluate("document.activeElement.blur()")
    page.keyboard.press(key)


def draw(page, box):
    with page.expect_response("**/interactive-annotating*"):
        drag(page, box[:2], box[2:])
    page.wait_for_function("!Htx.awaitingSuggestions")


def in_editor(page):
    return page.evaluate("Htx.annotationStore.selected.serializeAnnotation()")


@pytest.mark.usefixtures("backbone")
def test_drawn_boxes_get_their_classes_and_a_slip_is_listed_with_a_link(page, new_project, admin, tmp_path):
    project = new_project(*TAGS)
    drawn = [scene(seed) for seed in range(1, 11)]
    tasks, truths = project.upload(*(jpeg for jpeg, _ in drawn)), [boxes for _, boxes in drawn]
    assert "--suggest-classes" in project.connect()
    assert not project.model()["is_interactive"]
    project.connect("--suggest-classes")

    # Untrained, it names nothing, and accepting its answer must not cost the person their box.
    open_task(page, f"/projects/{project.id}/data?task={tasks[0]}")
    page.get_by_text("Auto-Annotation").click()
    page.get_by_text("Auto-Accept Suggestions").click()
    press(page, "m")
    [sun] = scenes.only(truths[0], "sun").xyxyn
    draw(page, sun)
    assert [part["type"] for part in in_editor(page)] == ["rectangle"]
    page.locator(".lsf-outliner-item").click()
    press(page, "4")
    page.get_by_label("Submit current annotation").click()
    project.wait_for(checked=1)
    assert scenes.agree(next(iter(project.checks().values())).boxes, scenes.only(truths[0], "sun"))
    [first] = admin("GET", f"/api/tasks/{tasks[0]}/annotations/")
    admin("DELETE", f"/api/annotations/{first['id']}/")

    slips = [scenes.renamed(truths[1], pea="sun"), scenes.renamed(truths[2], slate="pea")]
    annotations = [project.submit(task, boxes) for task, boxes in zip(tasks[1:9], [*slips, *truths[3:]], strict=False)]
    project.salv("train")
    listed = {slip["label"]: slip for slip in project.status()["slips"]}
    assert {label: slip["suggested"] for label, slip in listed.items()} == {"sun": "pea", "pea": "slate"}
    assert "sun looks like pea" in project.salv("status")
    open_task(page, listed["sun"]["link"])
    assert scenes.agree(boxes_of(in_editor(page)), slips[0])
    admin("PATCH", f"/api/annotations/{annotations[0]}/", {"result": regions_of(truths[1])})
    eventually(lambda: project.status()["slips"] == [listed["pea"]])
    project.salv("dismiss", listed["pea"]["id"])
    assert not project.status()["slips"]

    # Auto-Detect, once chosen, must still draw on later tasks.
    press(page, "m")
    project.wait_for_queue()
    open_task(page, f"/projects/{project.id}/data?task={tasks[9]}")
    assert scenes.agree(boxes_of(in_editor(page)), truths[9])
    page.locator(".lsf-outliner-item").filter(has_text="brick").click()
    expect(page.get_by_text("SALV: <b>brick</b> 9").first).to_be_visible()
    press(page, "Escape")
    page.evaluate("Htx.annotationStore.selected.deleteAllRegions()")

    for box in truths[9].xyxyn[:2]:
        draw(page, box)
    assert scenes.agree(boxes_of(in_editor(page)), truths[9][:2])
    page.get_by_text("Auto-Accept Suggestions").click()
    for box in truths[9].xyxyn[2:]:
        draw(page, box)
    page.screenshot(path=tmp_path / "suggested.png")
    page.get_by_test_id("bottombar-accept-suggestions-button").click()
    assert len(in_editor(page)) == 4
    # The page's requests pass through Playwright, and so stand still unless the test is waiting on it.
    with page.expect_response(lambda reply: reply.request.method == "POST" and "/annotations" in reply.url):
        page.get_by_label("Submit current annotation").click()
    [submitted] = eventually(lambda: admin("GET", f"/api/tasks/{tasks[9]}/annotations/"))
    assert scenes.agree(boxes_of(submitted["result"]), truths[9], least_iou=0.8)


@pytest.mark.parametrize("apart", [False, True])
def test_the_config_changes_only_on_request_and_is_put_back(new_project, admin, image_server, apart):
    config = config_of("car", "person", apart=apart).replace("<View>", "<View><!-- <é> -->")
    project = new_project(config=config)
    [task] = project.add(f"http://{image_server}/1.jpg")
    project.connect("--suggest-classes")
    project.connect("--suggest-classes")
    assert admin("GET", project.path)["label_config"].count("<Rectangle ") == 1

    def ask(result):
        path = f"/api/ml/{project.model()['id']}/interactive-annotating"
        return admin("POST", path, {"task": task, "context": {"result": result}})["data"]

    truth = scenes.only(scenes.scene(1)[1], "car", "person")
    plain = [part | {"type": "rectangle", "from_name": "rect" if apart else "salv-box"} for part in regions_of(truth)]
    for part in plain:
        del part["value"]["rectanglelabels"]
    point = {"id": "p", "type": "keypoint", "to_name": "image", "value": {"x": 1, "y": 1}}
    *named, last = ask([*plain, point])["result"]
    assert scenes.agree(boxes_of(named), truth, least_iou=0.999)
    assert ({part["id"] for part in named}, last) == ({part["id"] for part in plain}, point)
    assert not ask([])
    assert ask([{"type": "rectangle", "to_name": "image", "value": 3}])["result"][0]["value"] == 3

    annotation = admin("POST", f"/api/tasks/{task}/annotations/", {"result": plain})["id"]
    project.wait_for(tasks_with_unlabelled_boxes=[task])
    assert f"without a label in task {task}." in project.salv("status")
    assert apart or "Keep <Rectangle" in project.salv("disconnect", "label-studio", "--dry-run")
    admin("DELETE", f"/api/annotations/{annotation}/")
    project.salv("disconnect", "label-studio")
    assert admin("GET", project.path)["label_config"] == config
