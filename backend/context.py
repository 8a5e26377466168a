"""What the service and the commands share: the store, the files under `SALV_HOME`, and the hosts' APIs."""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from salv.backend.home import inherited_weights
from salv.backend.label_studio.api import Api
from salv.backend.label_studio.media import Media
from salv.backend.settings import Settings
from salv.backend.store.database import Store
from salv.backend.videos import Videos
from salv.workflows.base_model import Base

if TYPE_CHECKING:
    from salv.backend.cvat.api import Api as CvatApi


class Context:
    def __init__(self, settings: Settings, store: Store | None = None) -> None:
        self.settings = settings
        self.store = store or Store(settings)
        self.videos = Videos(settings.home)

    @cached_property
    def base(self) -> Base:
        return Base(self.settings.home, self.settings.weights, self.settings.classifier_weights)

    def base_of(self, project_id: int) -> Base:
        path = inherited_weights(self.settings.home, project_id)
        return (
            _inherited(self.settings.home, path, path.stat().st_mtime_ns, self.settings.classifier_weights)
            if path.exists()
            else self.base
        )

    @property
    def has_api(self) -> bool:
        return bool(self.settings.label_studio_url and self.settings.label_studio_api_key)

    @cached_property
    def api(self) -> Api:
        return Api(self.settings)

    @cached_property
    def cvat(self) -> "CvatApi":
        # The SDK takes a third of a second to import.
        from salv.backend.cvat.api import Api as CvatApi

        return CvatApi(self.settings)

    @cached_property
    def media(self) -> Media:
        return Media(self.settings, self.api if self.has_api else None)


@lru_cache(maxsize=256)
def _inherited(home: Path, path: Path, modified: int, resnet: Path | None) -> Base:
    base = Base(home, path, resnet)
    base.weights.fingerprint  # noqa: B018 - found now, so that /setup sees the change
    return base
