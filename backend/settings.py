"""Settings, from the environment or from options."""

import os
import re
import ssl
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import unquote, urlsplit

import platformdirs
from pydantic import Field, HttpUrl, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from salv.core.costs import Costs
from salv.core.errors import SalvError
from salv.workflows.policy import Policy

Seconds = Annotated[float, Field(ge=0.01, le=3600)]
_SHORTEST_SECRET = 6
_DATABASE = re.compile(r"([^@/?#\[\]]*@)?(\[[0-9a-fA-F:]+\]|[^@/:\[\]]*)(:\d+)?/[^@]+")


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
    cache_gb: float = Field(20, gt=0, le=10**6)
    log_format: Literal["text", "json"] = "text"
    label_studio_link_url: HttpUrl | None = None
    cvat_link_url: HttpUrl | None = None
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

    @field_validator("database_url")
    @classmethod
    def _name_the_driver(cls, url: SecretStr | None) -> SecretStr | None:
        if url is None:
            return None
        scheme, _, rest = url.get_secret_value().strip().partition("://")
        if scheme == "sqlite":
            return url
        if scheme.partition("+")[0] not in ("postgres", "postgresql") or not _DATABASE.fullmatch(rest):
            raise ValueError(
                "write it as postgresql://user:password@host/name, with any @, /, ? or # in the password as %40, "
                "%2F, %3F or %23"
            )
        return SecretStr(f"postgresql+psycopg://{rest}")

    @property
    def cache_bytes(self) -> int:
        return int(self.cache_gb * 10**9)

    @cached_property
    def label_studio_links(self) -> str:
        return _for_links(self.label_studio_link_url or self.label_studio_url)

    @cached_property
    def cvat_links(self) -> str:
        return _for_links(self.cvat_link_url or self.cvat_url)

    def without_secrets(self, text: str) -> str:
        """Hide the secrets, should a library or a server repeat one. Hiding a very short one would garble the text."""
        secrets = [
            own.get_secret_value() for own in (self.password, self.label_studio_api_key, self.cvat_access_token) if own
        ]
        urls = [self.database_url and self.database_url.get_secret_value(), self.label_studio_url, self.cvat_url]
        secrets += [own for url in urls if url and (own := urlsplit(str(url)).password)]
        for secret in secrets + [unquote(own) for own in secrets]:
            text = text.replace(secret.strip(), "…") if len(secret.strip()) >= _SHORTEST_SECRET else text
        return text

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


def _for_links(url: HttpUrl | None) -> str:
    parts = urlsplit(str(url or ""))
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")


def sqlite_url(path: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(path.absolute())).render_as_string()


def _check_authorities() -> None:
    """The clients would fail on a bad file without naming it."""
    if path := os.environ.get("SSL_CERT_FILE"):
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
        except OSError as error:
            raise SalvError(f"SSL_CERT_FILE names {path}, which can't be read as PEM certificates.") from error


def load_settings(**options: Any) -> Settings:
    """Options that are given win over the environment."""
    _check_authorities()
    fields = Settings.model_fields
    given = {str(fields[name].validation_alias or name): value for name, value in options.items() if value}
    try:
        return Settings(**given)
    except ValidationError as error:
        first = error.errors()[0]
        cause = "it must be an address such as http://localhost:8080" if "url" in first["type"] else first["msg"]
        cause = cause.removeprefix("Value error, ")
        cause = "it must be yes or no" if "bool" in first["type"] else cause
        name = str(first["loc"][0]).upper()
        prefix = "" if name.startswith(("LABEL_STUDIO", "CVAT")) and "LINK" not in name else "SALV_"
        raise SalvError(f"The setting {prefix}{name} is not valid: {cause}.") from None
