"""The cutoff test by decade, as one page that needs no network."""

from html import escape
from typing import Any

from plotly import colors
from plotly.subplots import make_subplots

PANELS = {"share": "Share of probes answered rightly", "bits_per_byte": "Bits per byte of the true sentences"}
RULE = {"line_width": 1, "line_color": "grey", "opacity": 1}


def cutoff_page(results: list[dict[str, Any]]) -> str:
    figure = make_subplots(len(PANELS), shared_xaxes=True, subplot_titles=list(PANELS.values()), vertical_spacing=0.1)
    palette = colors.qualitative.D3
    for number, result in enumerate(results):
        decades, name = result["cutoff"]["decades"], escape(result["model"])  # plotly reads tags in a name
        for row, key in enumerate(PANELS, 1):
            figure.add_scatter(
                x=[decade + 5 for decade in decades],
                y=[tally.get(key) for tally in decades.values()],
                text=[f"{decade}s: {tally['right']} of {tally['probes']}" for decade, tally in decades.items()],
                mode="lines+markers",
                name=f"{name} ({result['cutoff']['verdict']})",
                legendgroup=name,
                showlegend=row == 1,
                line_color=palette[number % len(palette)],
                row=row,
                col=1,
            )
    figure.add_hline(0.5, line_dash="dot", **RULE, annotation_text="chance", row=1, col=1)
    figure.add_vline(results[0]["cutoff"]["year"], line_dash="dash", **RULE, annotation_text="cutoff")
    figure.update_yaxes(range=[-0.05, 1.05], row=1, col=1)
    figure.update_layout(template="simple_white", showlegend=True)
    return figure.to_html(config={"displaylogo": False})
