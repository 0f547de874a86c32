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
    tables: list[UserTable],
    settings: dict[str, Any],
    sections: list[Section],
    warnings: list[str],
    caveats: list[str],
) -> None:
    """Write the first section, any warnings, the rest, the caveats, settings and files' hashes."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    record = {"Files": "\n".join(f"{one.name} (SHA-256 {one.sha256})" for one in tables)}
    record |= {"Version": f"neutralcvx {__version__}"}
    record |= {name: _written(value) for name, value in settings.items()}
    page = environment.get_template("page.html").render(
        title=title,
        summary=sections[0],
        warnings=warnings,
        sections=[section for section in sections[1:] if not section.is_appendix],
        caveats=list(dict.fromkeys(caveats)),
        appendix=[Section("Settings", record), *(one for one in sections if one.is_appendix)],
    )
    write_atomically(path, page)


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {entry}" for name, entry in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
