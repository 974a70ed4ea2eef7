"""The front as a standalone SVG, for a slide or a paper."""

from codesign.reporting.render import render
from codesign.reporting.summary import Record, summarise


def front_picture(front: Record) -> str:
    return render("front.svg.j2", summary=summarise(front))
