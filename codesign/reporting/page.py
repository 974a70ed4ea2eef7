"""The HTML report: one file, with its records, styles and scripts inside it."""

from dataclasses import asdict

from codesign.reporting.detail import describe
from codesign.reporting.render import TEMPLATES, render
from codesign.reporting.rivals import rivals
from codesign.reporting.summary import Record, summarise

_SCRIPTS = ("format.js", "charts.js", "detail.js", "report.js")


def front_page(front: Record) -> str:
    from plotly.offline import get_plotlyjs

    summary = summarise(front)
    details = [describe(front, design) for design in front["designs"]]
    scripts = [(TEMPLATES / name).read_text("utf-8") for name in _SCRIPTS]
    return render(
        "report.html.j2",
        summary=summary,
        rivals=rivals(front),
        has_uram=front["board_spec"]["uram"] > 0,
        records=asdict(summary) | {"details": details},
        style=(TEMPLATES / "report.css").read_text("utf-8"),
        scripts=[get_plotlyjs(), *scripts],
    )
