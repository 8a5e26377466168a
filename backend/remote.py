"""What the APIs of all hosts have in common."""

from datetime import datetime
from typing import Any

from salv.core.errors import SalvError

Json = dict[str, Any]


class ApiError(SalvError):
    """The host answered, and refused."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class ProjectGoneError(SalvError):
    """The project was deleted, or belongs to another installation."""


def remedy_for(error: object, otherwise: str = "") -> str:
    """Take what kept a request from being answered."""
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "If a private authority signed its certificate, set SSL_CERT_FILE to a file that holds the authority's."
    return otherwise


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
