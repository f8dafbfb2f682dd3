"""Fills the template with a summary. The words are those of the terminal's summary."""

from __future__ import annotations

import re
from functools import cache
from html import escape
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2

from ..._source.headline import shortened
from ..._version import __version__
from ..analysis.scan import Scan
from ..summary.data import Summary
from ..summary.next_steps import fix_command
from ..summary.page import Detail, render
from ..text.page import Item
from ..text.wording import inert
from .charts import charts_of
from .layout import BOX_HEIGHT
from .pictures import pictures_of

# These keep the page small, whatever the run holds.
_MAX_ITEMS = 300
_MAX_TEXT_LENGTH = 2000
_MAX_FULL_TEXT_LENGTH = 100_000
# A notebook's frame cannot take its height from its content without a script. These are in em.
_ROOM_FOR_FACTS = 20
_ROOM_FOR_TITLE = 5


def as_html(scan: Scan, summary: Summary) -> str:
    page = render(summary, Detail.USUAL, fix_command=fix_command(scan), has_next_steps=False)
    headline, *items = page.items
    # The verdicts that the summary leads with come before the answer, and any others after the fix.
    first_part = [each for each in items if each.section != "rest"]
    sections = [(name, list(group)[:_MAX_ITEMS]) for name, group in groupby(first_part, lambda each: each.section)]
    rest: list[Item] = [each for each in items if each.section == "rest"]
    full_text = "\n".join(render(summary, Detail.FULL, has_next_steps=False).text())
    return _filled(
        "page.html",
        headline=headline,
        sections=sections,
        rest=rest[:_MAX_ITEMS],
        is_cut=len(rest) > _MAX_ITEMS or len(full_text) > _MAX_FULL_TEXT_LENGTH,
        full_lines=full_text[:_MAX_FULL_TEXT_LENGTH].split("\n"),
        pictures=pictures_of(scan),
        charts=charts_of(summary.verifications),
        summary=summary,
        version=__version__,
    )


def as_frame(scan: Scan) -> str:
    """The first picture in an `iframe`, which keeps its styles and the notebook's apart. Empty if there is none."""
    pictures = pictures_of(scan)[:1]
    if not pictures:
        return ""
    document = escape(_filled("frame.html", pictures=pictures))
    height = max(pictures[0].layout.height, _ROOM_FOR_FACTS) + _ROOM_FOR_TITLE
    style = f"width:100%;height:{height * 14:.0f}px;border:0"
    return f'<iframe title="The graph around the failed node" sandbox style="{style}" srcdoc="{document}"></iframe>'


def _filled(template: str, **values: Any) -> str:
    """The result is ASCII, so that it is right in whatever encoding a shell stores it."""
    text = _templates().get_template(template).render(box_height=BOX_HEIGHT, **values)
    # A CI runner would obey `##[` or `::` at the start of a line, if the page went to its log.
    text = re.sub(r"(?m)^([^\S\n]*):(?=:)", r"\1&#58;", text.replace("##", "#&#35;"))
    return text.encode("ascii", "xmlcharrefreplace").decode()


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _as_text(value: object) -> object:
    if isinstance(value, float):
        return round(value, 2)
    if type(value) is str:
        return "\n".join(shortened(inert(line), _MAX_TEXT_LENGTH) for line in value.split("\n"))
    return value
