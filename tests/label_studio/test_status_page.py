"""The status page in Chromium, and its API."""

import httpx
import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from salv.core.boxes import Boxes
from tests import scenes
from tests.label_studio.studio import config_of
from tests.support import eventually, web_server

HOSTILE = "<script>alert(1)</script>=1+1"
expect.set_options(timeout=60_000)


@pytest.fixture
def api(backend):
    with httpx.Client(base_url=backend.url, auth=("lead", backend.settings["SALV_PASSWORD"]), timeout=60) as client:
        yield client


def test_a_team_lead_reads_the_page_and_steers_with_the_keyboard(new_project, backend, colleague, page, api, tmp_path):
    escaped = HOSTILE.replace("<", "&lt;")
    project = new_project(config=config_of(f'<Label value="{escaped}" predicted_values="car"/>'))
    project.admin("PATCH", project.path, {"title": HOSTILE})
    project.connect()
    project.salv("import", scenes.write_clip(tmp_path / "<img src=x onerror=alert(2)>.mp4", 60))
    frames = {}
    for person in [None] * 4 + [colleague]:
        task = project.next_task(person)
        truth = scenes.renamed(scenes.only(scenes.clip_frame(task["data"]["frame"], 60)[1], "car"), car=HOSTILE)
        shown = {"result": task["predictions"][0]["result"]} if not person else {}
        project.submit(task["id"], Boxes.of() if person else truth, person, **shown)
        frames[task["data"]["frame"]] = task["id"]
    project.wait_for(model=1)

    context = page.context.browser.new_context(http_credentials={"username": "x", "password": "open sesame"})
    lead, requests, troubles = context.new_page(), [], []
    lead.on("request", lambda request: requests.append(request.url))
    for event in ("dialog", "pageerror", "console"):
        lead.on(event, lambda happening: troubles.append(happening))
    lead.goto(backend.url)
    lead.click(f"#open-label-studio-{project.id}")
    expect(lead.locator("h1")).to_contain_text(HOSTILE)
    expect(lead.locator("#timelines h3")).to_contain_text("<img src=x onerror=alert(2)>.mp4")
    expect(lead.locator("#standing")).to_contain_text("these 5 frames would take 3 min, at published costs")
    cells = lead.locator("#by-class tr").nth(1).locator("th, td").all_inner_texts()
    assert [cell.strip() for cell in cells[:7]] == [HOSTILE, "5", "5", "80%", "0%", "20%", "0"]

    def press(selector, *keys):
        """Reach a control by Tab alone."""
        for _ in range(40):
            if lead.locator(f"{selector}:focus").count():
                return [lead.keyboard.press(key) for key in keys]
            lead.keyboard.press("Tab")
        raise AssertionError(f"{selector} can't be reached")

    press("#rollback", "Enter")
    expect(lead.locator("#standing")).to_contain_text("A rollback holds this model")
    assert (project.status()["model"], project.status()["held"]) == (0, True)
    press("#selector", "j")
    press("#choose", "Space")
    expect(lead.locator("#told")).to_contain_text("chosen by jsd")
    press(".timeline a", "Home")
    assert lead.locator(":focus").get_attribute("href").endswith(f"/projects/{project.id}/data?task={frames[0]}")
    lead.keyboard.press("ArrowRight")
    assert not lead.locator(":focus").get_attribute("title").startswith("Frame 0, checked")
    press("#by-annotator tr:has-text('colleague@example.com') button", "Enter")
    expect(lead.locator("#by-annotator mark")).to_have_text("left out")
    assert lead.locator(":focus").inner_text() == "Take back in", "the focus outlives the renewal"
    press("#retrain", "Enter")
    expect(lead.locator("#standing progress").first).to_be_visible()
    project.wait_for(model=2, trained_on=4, held=False)
    expect(lead.locator("#models tr").nth(1)).to_contain_text("serving")
    lead.screenshot(path=tmp_path / "status.png", full_page=True)
    assert not troubles
    assert all(url.startswith(backend.url) for url in requests)

    # Another site, opened in the browser that knows the password.
    address = f"{backend.url}/api/projects/label-studio/{project.id}/rollback"
    form = f'<form method=post action="{address}"></form><script>document.forms[0].submit()</script>'
    with web_server(lambda path: (200, {"Content-Type": "text/html"}, form.encode())) as (other, _):
        lead.goto(f"http://{other}/", wait_until="commit")
        expect(lead.locator("body")).to_contain_text("no requests from other web pages")
    assert project.status()["model"] == 2

    families = {family.name: family.samples for family in text_string_to_metric_families(api.get("/metrics").text)}
    assert [own.value for own in families["salv_model"] if own.labels["project"] == str(project.id)] == [2]
    assert any(own.labels["route"] == "/predict" and own.value for own in families["salv_request_seconds"])

    assert "Model 1 serves" in project.salv("rollback")
    version = project.version()
    backend.run("backup", tmp_path / "backup.zip")
    assert api.post(f"/api/projects/label-studio/{project.id}/train", content="any webhook").status_code == 202
    project.wait_for(model=3, running=[])
    backend.run("restore", tmp_path / "backup.zip", "--replace")
    assert (project.status()["model"], project.status()["held"]) == (1, True)
    assert eventually(lambda: project.version() > version)
    project.wait_for_queue()
    assert len(project.next_task()["predictions"]) == 1


def test_the_api_names_what_is_wrong(new_project, api):
    project = new_project("car")
    assert "without a dot" in project.connect("--url", "http://salv:9090", succeeds=False)
    project.connect()
    path = f"/api/projects/label-studio/{project.id}"
    for address, body, status, words in [
        ("/api/projects/cvat/999/train", None, 404, "no cvat project 999"),
        (f"{path}/rollback", None, 422, "no earlier model"),
        (f"{path}/rollback", {"modle": 1}, 422, "modle"),
        (f"{path}/selector", {"selector": "best"}, 422, "max-dial"),
        (f"{path}/annotators", {"annotator": "77", "left_out": True}, 404, "No annotator"),
    ]:
        reply = api.post(address, json=body)
        assert (reply.status_code, words in reply.json()["detail"]) == (status, True), reply.text
    assert api.get(path).json()["pace"]["source"] == "published"
