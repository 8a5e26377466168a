"""CVAT as a source of `salv unify`, and as the place of its review."""

from benchmarks.cvat_editor import Editor
from salv.backend.unify.projects import open_project
from salv.backend.unify.review_servers import CvatDesk
from salv.core.images import read_image
from salv.core.progress import no_progress
from tests import scenes
from tests.cvat.team import CAR, PERSON
from tests.unions import ASKED, Asking


def test_a_project_is_a_data_set_without_its_unchecked_proposals(team, tmp_path):
    [job] = team.project().images(3)
    editor = team.editor(job)
    editor.draw(0, team.labels["car"], CAR)
    editor.draw(1, team.labels["person"], PERSON)["source"] = "auto"
    editor.save()
    data = open_project(team.context, team.target, tmp_path, no_progress)
    found = [(own.checked, [(mark.label, list(mark.xyxy)) for mark in own.marks()]) for own in data.pictures]
    assert found == [(True, [("car", CAR)]), (False, []), (False, [])]
    assert abs(read_image(data.pictures[2].path).astype(int) - scenes.scene(2, ["car"])[0]).mean() < 3


def test_a_review_is_answered_by_finishing_its_job(team, tmp_path):
    asking = Asking(CvatDesk(team.context, team.site.slug), tmp_path)
    assert asking.run() == asking.run() == {}
    [job] = team.person.all("jobs", project_id=asking.server.project)
    editor = Editor(team.person, job["id"])
    editor.remove(editor.shown(1)[0][0])
    editor.relabel(editor.shown(2)[0][0], max(editor.names))
    editor.change(editor.shown(2)[0][0], 2, points=[32, 48, 160, 144])
    editor.save()
    assert asking.run() == {}
    editor.set_state("completed")
    assert asking.run() == {"a": ("car", ASKED), "b": None, "c": ("ñ <&>", [0.1, 0.2, 0.5, 0.6])}
