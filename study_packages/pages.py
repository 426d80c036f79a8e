"""Renders the pages of both commands. Every value is escaped, and a page loads nothing from elsewhere."""

from pathlib import Path
from typing import Any

import jinja2

from phenotypes import english
from study_packages.results import REASONS


def render(template: Path, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent / "templates"]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": "{:,}".format, "percent": percent, "digits": _digits}
    environment.filters["pick"] = lambda mappings, key: [mapping[key] for mapping in mappings]
    environment.globals |= {"reasons": REASONS, "step_label": english.step}
    return environment.get_template(template.name).render(values)


def _digits(value: float, digits: int = 3) -> str:
    return f"{float(f'{value:.{digits}g}') + 0:,.15g}"


def percent(share: float, digits: int = 3) -> str:
    return f"{_digits(100 * share, digits)}%"
