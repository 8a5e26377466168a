"""The labels of a CVAT project, or of a task that has its own."""

from functools import cached_property

from pydantic import BaseModel

from salv.backend.cvat.api import Api
from salv.backend.remote import Json
from salv.core.labels import Label

_BOX_TYPES = ("rectangle", "any")


class Labels(BaseModel, frozen=True):
    """`names` holds those that take rectangles, by id. `defaults` holds every attribute's, by id."""

    names: dict[int, str] = {}
    defaults: dict[int, str] = {}

    @classmethod
    def read(cls, api: Api, **owner: int) -> "Labels":
        listed = list(api.pages("labels", **owner))
        return cls(
            names={label["id"]: label["name"] for label in listed if label["type"] in _BOX_TYPES},
            defaults={spec["id"]: spec["default_value"] for label in listed for spec in label["attributes"]},
        )

    @cached_property
    def ids(self) -> dict[str, int]:
        return {name: number for number, name in self.names.items()}

    @property
    def for_loop(self) -> list[Label]:
        return [Label(name) for name in self.names.values()]

    @property
    def newest(self) -> int:
        """Ids rise, so this says which labels there were at some moment."""
        return max(self.names, default=0)

    def chosen(self, holder: Json) -> dict[int, str]:
        """Return the attributes of an object or key frame that differ from the defaults, which CVAT fills in."""
        values = {attribute["spec_id"]: attribute["value"] for attribute in holder.get("attributes", ())}
        return {spec: value for spec, value in values.items() if value != self.defaults.get(spec)}
