"""The `salv` command."""

import sys

# Importing them registers their commands.
from salv.backend.commands import files, mining, projects  # noqa: F401
from salv.backend.commands.options import app, say
from salv.core.errors import SalvError


def main() -> None:
    try:
        app()
    except (SalvError, OSError) as error:
        say([f"Error: {error}"], error=True)
        sys.exit(1)
