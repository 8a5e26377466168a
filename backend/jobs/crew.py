"""What each process that takes jobs is there for, and the settings that all of them must share."""

import importlib.metadata
from collections.abc import Iterable

from salv.backend.context import Context
from salv.backend.home import Identity
from salv.backend.jobs.engine import Role
from salv.backend.store.tables import Document, Worker
from salv.backend.store.workers import SERVICE, service_row
from salv.core.errors import SalvError

_POLICY = ("scan_seconds", "draw_seconds", "remove_seconds", "relabel_seconds", "target_f1", "audits")


def roles_of(crew: Iterable[Worker]) -> set[Role]:
    roles = {Role.ANYONE}
    for member in crew:
        roles |= {Role.WORKER} if member.id != SERVICE else set()
        roles |= {Role.TRAINER} if member.is_trainer else set()
    return roles


def rules_of(context: Context) -> Document:
    """Return, by its name for users, all that two processes must agree on to give the same results."""
    settings, identity = context.settings, Identity.of(context.settings.home)
    return {
        "SALV_HOME": identity and identity.name,
        "release": importlib.metadata.version("salv"),
        "SALV_WEIGHTS": context.base.weights.fingerprint if context.base.is_found else None,
        **{f"SALV_{name.upper()}": str(getattr(settings, name)) for name in _POLICY},
        "SALV_ALLOWED_HOSTS": settings.allowed_hosts,
        "LABEL_STUDIO_URL or LABEL_STUDIO_API_KEY": context.has_api,
        "CVAT_URL or CVAT_ACCESS_TOKEN": bool(settings.cvat_url and settings.cvat_access_token),
    }


def require_services_rules(context: Context) -> bool:
    """Raise if this process differs from the service. Return False while the service's weights are not known."""
    service = service_row(context.store)
    theirs = (service and service.rules) or {}
    for name, own in rules_of(context).items():
        if theirs.get(name) not in (None, own):
            raise SalvError(
                f"This worker differs from the service in its {name}. A worker needs the service's release and "
                "settings, and the very same SALV_HOME, on shared storage."
            )
    return bool(theirs.get("SALV_WEIGHTS"))
