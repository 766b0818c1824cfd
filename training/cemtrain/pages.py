"""Tables of figures as Markdown, and HTML pages from the templates."""

import math
from collections.abc import Mapping
from typing import Any, cast

from jinja2 import Environment, PackageLoader

from cemnode.evaluation.intervals import Estimate, in_words

Table = Mapping[str, Mapping[str, Any]]  # by row and column


def as_text(value: Any) -> str:
    """A number, or an estimate with its interval and any counts."""
    if isinstance(value, dict):
        return in_words(cast(Estimate, value))
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "undefined"
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def markdown(table: Table) -> str:
    """The table with the columns of its first row."""
    columns = list(next(iter(table.values()), {}))
    rows = [[name, *(as_text(cells[c]) for c in columns)] for name, cells in table.items()]
    lines = [["", *columns], ["---"] * (len(columns) + 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def render(template: str, values: Mapping[str, Any]) -> str:
    """A page from `templates/`. All values are escaped."""
    environment = Environment(loader=PackageLoader("cemtrain"), autoescape=True)
    return environment.get_template(template).render(values, as_text=as_text)
