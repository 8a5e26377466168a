"""Starting a project from another's model."""

from salv.backend.context import Context
from salv.backend.home import inherited_weights, project_folder
from salv.backend.targets import CVAT, CVAT_TASK, Target
from salv.core.errors import SalvError
from salv.core.files import write_atomically
from salv.workflows.versions import Version, Versions


def trained_version(context: Context, source_id: int, heir: Target) -> Version:
    """The source is a project on the same server."""
    source = Target(CVAT if heir.host == CVAT_TASK else heir.host, source_id)
    project = context.store.find(source.host, source_id)
    version = project and Versions(project_folder(context.settings.home, project.id) / "models").current()
    if source == heir:
        raise SalvError("--from-project must name another project than --project.")
    if not version:
        raise SalvError(f"Project {source_id} has no trained model in {context.settings.home}. See `salv status`.")
    return version


def inherit(context: Context, project_id: int, version: Version) -> None:
    write_atomically(inherited_weights(context.settings.home, project_id), version.model.checkpoint.read_bytes())
