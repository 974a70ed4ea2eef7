"""The Jinja2 environment of the page and the picture, which escapes every value."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from codesign.reporting.text import count, figure

TEMPLATES = Path(__file__).parent / "templates"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"figure": figure, "whole": count}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def render(template: str, **variables: Any) -> str:
    return _environment().get_template(template).render(variables)
