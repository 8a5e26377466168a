"""The service on a real PostgreSQL, with several worker processes."""

import json
import os
import signal

import httpx

from deploy.servers import start_worker
from salv.backend.store import workers
from tests import scenes
from tests.cvat.test_commands import service
from tests.postgres import PASSWORD
from tests.support import environment, eventually


def test_workers_share_the_jobs_and_finish_a_dead_ones(team, postgres, tmp_path):
    assert "Workers need PostgreSQL" in team.salv("worker", succeeds=False)
    team.use(SALV_DATABASE_URL=postgres.new_database(), SALV_LOG_FORMAT="json")
    [job] = team.project("car").images(12)
    store, log = team.context.store, tmp_path / "workers.log"
    plain, trainer = (start_worker(environment(**team.settings), log, f"--{own}") for own in ("no-trainer", "trainer"))

    def training():
        return store.activities(team.stored).get("train")

    try:
        with service(team):
            team.connect()
            eventually(lambda: len(workers.living(store)) == 3)
            assert "SALV_DRAW_SECONDS" in team.salv("worker", succeeds=False, SALV_DRAW_SECONDS=3)
            assert "SALV_HOME" in team.salv("worker", succeeds=False, SALV_HOME=tmp_path / "other")
            editor = eventually(lambda: (own := team.editor(job)).open_issues()[5:] and own)
            for issue in editor.open_issues()[:5]:
                team.correct(editor, issue, scenes.scene(issue["frame"], ["car"])[1])

            assert eventually(lambda: (row := training()) and row.stage and row).worker.endswith(f":{trainer.pid}")
            os.kill(trainer.pid, signal.SIGKILL)
            finished = eventually(lambda: (row := training()).finished_at and row.stage and row)
            assert (finished.worker.rpartition(":")[2], finished.problem) == (str(plain.pid), None)
            [project] = httpx.get(f"{team.url}/api/status", trust_env=False).json()["projects"]
            assert [(own["number"], own["frames"]) for own in project["models"]] == [(1, 5)]
            assert project["time_saved"]["frames"] == 5

            plain.terminate()
            assert plain.wait(10) == 0
            assert "Model 2 is current" in team.salv("train", "--project", team.id), "the service is left to do it"
    finally:
        for process in (plain, trainer):
            process.kill()
            process.wait()
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    [done] = [line for line in lines if line.get("job") == "train"]
    assert (done["level"], done["host"], done["project"]) == ("INFO", "cvat", team.id)
    assert PASSWORD[-11:] not in log.read_text()
