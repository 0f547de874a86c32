"""A report as one HTML page that needs no other file and runs no script."""

from base64 import b64encode
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from neutralcvx import __version__
from neutralcvx.io import UserTable, write_atomically
from neutralcvx.report._sections import Section


def write_page(
    path: Path,
    *,
    title: str,
    table: UserTable,
    settings: dict[str, Any],
    sections: list[Section],
    caveats: list[str],
) -> None:
    """Write the sections, with the caveats, the settings and the hash of the data."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    record = {"File": table.name, "SHA-256": table.sha256, "Version": f"neutralcvx {__version__}"}
    record |= {name: _written(value) for name, value in settings.items()}
    # Caveats come before the coefficients, which can run to many screens.
    long = [section for section in sections if section.title == "Coefficients"]
    page = environment.get_template("page.html").render(
        title=title,
        sections=sections[: len(sections) - len(long)],
        caveats=list(dict.fromkeys(caveats)),
        appendix=[Section("Settings", record), *long],
    )
    write_atomically(path, page)


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {entry}" for name, entry in value.items())
    return str(value)
