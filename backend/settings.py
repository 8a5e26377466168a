"""Settings, from the environment or from options."""

from pathlib import Path
from typing import Annotated, Any

import platformdirs
from pydantic import Field, HttpUrl, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from salv.core.costs import Costs
from salv.core.errors import SalvError
from salv.workflows.policy import Policy

Seconds = Annotated[float, Field(ge=0.01, le=3600)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SALV_", env_ignore_empty=True, validate_by_name=True, str_strip_whitespace=True, frozen=True
    )

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("salv"))
    weights: Path | None = None
    classifier_weights: Path | None = None
    password: SecretStr | None = None
    database_url: SecretStr | None = None
    allowed_hosts: str = ""
    scan_seconds: Seconds = Costs.scan
    draw_seconds: Seconds = Costs.draw
    remove_seconds: Seconds = Costs.remove
    relabel_seconds: Seconds = Costs.relabel
    target_f1: float = Field(Policy.target_f1, gt=0, le=1)
    audits: bool | None = None
    label_studio_url: HttpUrl | None = Field(None, validation_alias="LABEL_STUDIO_URL")
    label_studio_api_key: SecretStr | None = Field(None, validation_alias="LABEL_STUDIO_API_KEY")
    cvat_url: HttpUrl | None = Field(None, validation_alias="CVAT_URL")
    cvat_access_token: SecretStr | None = Field(None, validation_alias="CVAT_ACCESS_TOKEN")

    @field_validator("home", "weights", "classifier_weights")
    @classmethod
    def _expand(cls, path: Path | None) -> Path | None:
        return path and path.expanduser()

    @field_validator("password")
    @classmethod
    def _require_ascii(cls, password: SecretStr | None) -> SecretStr | None:
        if password and not password.get_secret_value().isascii():
            raise ValueError("use ASCII characters only, since Label Studio can't send others")
        return password

    @property
    def policy(self) -> Policy:
        costs = Costs(self.scan_seconds, self.draw_seconds, self.remove_seconds, self.relabel_seconds)
        return Policy(costs, self.target_f1, self.audits)

    @property
    def plain_password(self) -> str | None:
        return self.password.get_secret_value() if self.password else None

    @property
    def database(self) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        return sqlite_url(self.home / "salv.sqlite")

    @property
    def jobs_database(self) -> str:
        """With SQLite the job engine gets a file of its own, so that the two never wait for each other."""
        return sqlite_url(self.home / "jobs.sqlite") if self.database.startswith("sqlite") else self.database


def sqlite_url(path: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(path.absolute())).render_as_string()


def load_settings(**options: Any) -> Settings:
    """Options that are given win over the environment."""
    fields = Settings.model_fields
    given = {str(fields[name].validation_alias or name): value for name, value in options.items() if value}
    try:
        return Settings(**given)
    except ValidationError as error:
        first = error.errors()[0]
        cause = "it must be an address such as http://localhost:8080" if "url" in first["type"] else first["msg"]
        cause = "it must be yes or no" if "bool" in first["type"] else cause
        name = str(first["loc"][0]).upper()
        prefix = "" if name.startswith(("LABEL_STUDIO", "CVAT")) else "SALV_"
        raise SalvError(f"The setting {prefix}{name} is not valid: {cause}.") from None
