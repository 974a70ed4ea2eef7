"""How tuning converged: each layer's best time against its trials, as a page that opens offline."""

from collections.abc import Sequence
from html import escape
from itertools import accumulate

from codesign.reporting.text import printable
from codesign.tuning.log import Trial


def convergence_page(device: str, layers: Sequence[tuple[str, Sequence[Trial]]]) -> str:
    from plotly import graph_objects

    figure, bases = graph_objects.Figure(), set()
    for name, trials in layers:
        timed = {n: x.time_ms for n, x in enumerate(trials, start=1) if x.time_ms is not None}
        bases |= {trial.basis for trial in trials}
        figure.add_scatter(
            x=list(timed),
            y=list(accumulate(timed.values(), min)),
            name=escape(printable(name)),  # Plotly reads tags in a name
            text=[f"this trial: {time_ms:.4g} ms" for time_ms in timed.values()],
            mode="lines+markers",
            line_shape="hv",
            marker_size=4,
        )
    figure.update_layout(
        title=f"Tuning on {escape(printable(device))}",
        template="plotly_white",
        showlegend=True,
        xaxis_title="Trial",
        yaxis={"title": ", ".join(["Best so far", "ms", *sorted(bases)]), "type": "log"},
    )
    return str(figure.to_html(include_plotlyjs=True, div_id="convergence"))
