"""What a team lead can change about a project, from the status page, its API or a command. The service then acts."""

import time
from pathlib import Path

from salv.backend.home import project_folder
from salv.backend.store.database import Store
from salv.backend.store.tables import Project
from salv.core.errors import SalvError
from salv.selectors.catalogue import selector_named
from salv.workflows.versions import Versions


def roll_back(versions: Versions, number: int | None) -> list[str]:
    number = versions.hold(number)
    report = [f"{f'Model {number} serves' if number else 'The base weights serve'}, held until you retrain or release."]
    if outdated := number and versions.record(number).outdated:
        report.append(f"Frames that it learnt, and that were since changed or left out: {outdated}.")
    return report


def release(versions: Versions) -> list[str]:
    if not versions.standing().held:
        return ["No model is held."]
    versions.release()
    return ["Released: training goes on from the model that serves."]


class Controls:
    """Each method returns what to tell the user."""

    def __init__(self, home: Path, store: Store, project: Project) -> None:
        self._store = store
        self._project = project
        self._versions = Versions(project_folder(home, project.id) / "models")

    def retrain(self) -> list[str]:
        if not self._project.active:
            raise SalvError("The project is disconnected. Run `salv connect` first.")
        held = self._versions.standing().held
        self._change(train_requested_at=time.time())
        return ["Retraining is ordered, if any checked frame has a box.", *(["That ends the hold."] if held else [])]

    def roll_back(self, number: int | None) -> list[str]:
        report = roll_back(self._versions, number)
        self._change()
        return report

    def release(self) -> list[str]:
        report = release(self._versions)
        self._change()
        return report

    def choose_selector(self, name: str) -> list[str]:
        name = selector_named(name).name
        self._change(selector=name, queue_requested_at=time.time())
        return [f"The next frames are chosen by {name}."]

    def leave_out(self, annotator: str, is_left_out: bool) -> list[str]:
        """The project is read again, since another's annotation of the same task may now count."""
        now = time.time()
        with self._store.begin() as session:
            project = session.get_one(Project, self._project.id, with_for_update=True)
            others = set(project.left_out or ()) - {annotator}
            project.left_out = sorted(others | {annotator} if is_left_out else others)
            project.read_whole_at, project.read_requested_at = 0, now
            project.checks_changed_at = project.queue_requested_at = now
        name = (project.people or {}).get(annotator, annotator)
        return [f"The work of {name} is {'left out of' if is_left_out else 'part of'} the next training."]

    def _change(self, **values: object) -> None:
        self._store.update(self._project.id, read_requested_at=time.time(), **values)
