"""Writing an HTML page from a template. Users' text is escaped."""

from pathlib import Path

import jinja2

from salv.core.files import write_atomically


def write_page(path: Path, template: Path, **values: object) -> None:
    page = jinja2.Template(template.read_text(encoding="utf-8"), autoescape=True).render(values)
    write_atomically(path, page.encode(errors="replace"))
