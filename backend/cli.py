"""The `salv` command."""

import re
import sys

# Importing them registers their commands.
from salv.backend.commands import files, mining, models, projects, service  # noqa: F401
from salv.backend.commands.options import app, say
from salv.core.errors import SalvError, explain

# An address that was given in the wrong place must not show its password.
_PASSWORD = re.compile(r"(:/+[^\s/:]*):[^\s/]*@")


def main() -> None:
    try:
        app()
    except (SalvError, OSError) as error:
        say([_PASSWORD.sub(r"\1:…@", f"Error: {explain(error)}")], error=True)
        sys.exit(1)
