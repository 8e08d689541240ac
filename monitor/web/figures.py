"""The plots, as SVG images that a page or a report embeds. Shape and line style repeat whatever colour says."""

import threading
import warnings
from base64 import b64encode
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, tzinfo
from functools import wraps
from io import BytesIO
from itertools import cycle
from typing import Any, Concatenate, ParamSpec

import matplotlib
import matplotlib.dates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from monitor.records.messages import one_line
from monitor.records.results import Curve, Interval, TrendPoint
from monitor.web.wording import is_dated

Arguments = ParamSpec("Arguments")
ByRater = Mapping[str, float]

INK, GREY, SLATE, PALE, BLUE, RED = "#1c2733", "#5b6875", "#7f8c99", "#d5dbe1", "#1f5f99", "#b3400e"
COLOURS = (BLUE, RED, "#00795c", "#7a4b9d", "#8a6d00")
DASHES = ("-", "--", "-.", ":")
MARKERS = "os^Dv"
ALERTED, OTHERS = "Has an alert about this", "Other raters"
WIDTH, HEIGHT = 4.4, 2.9
DATE_FORMATS = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%M:%S"]
ZERO_FORMATS = ["%Y", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
MOST_NAMED = 45
"""With more raters than this, a plot has no room for their ids."""
MOST_SHAPES = 300
"""More points than this are drawn as pixels, which keeps a large pool's page small."""

STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rater-monitor",
    "text.parse_math": False,
    "font.sans-serif": ["Arial", "Liberation Sans", "Helvetica", "DejaVu Sans"],
    "font.size": 9.5,
    "text.color": INK,
    "axes.labelcolor": GREY,
    "axes.edgecolor": PALE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": PALE,
    "ytick.color": PALE,
    "xtick.labelcolor": GREY,
    "ytick.labelcolor": GREY,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "legend.columnspacing": 0.8,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.3,
}
dates: Any = matplotlib.dates  # which has no type hints
_drawing = threading.Lock()  # matplotlib's settings and font cache are shared by all threads


def _image(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, str]:
    """Turn a function that draws on axes into one that returns a `data:` URL."""

    @wraps(draw)
    def render(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> str:
        svg = BytesIO()
        with _drawing, matplotlib.rc_context(STYLE):
            figure = Figure((WIDTH, HEIGHT), layout="constrained")
            axes = figure.subplots()
            axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
            draw(axes, *arguments, **keywords)
            # Laying out now, and not again while saving, takes a third off the time.
            ConstrainedLayoutEngine().execute(figure)
            figure.set_layout_engine(None)
            figure.savefig(svg, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"

    return render


# The browser draws the text, with fonts of its own.
warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font", UserWarning)


@_image
def trend(
    axes: Axes,
    points: Sequence[TrendPoint],
    measure: str,
    label: str,
    onsets: Collection[datetime],
    retrainings: Collection[datetime],
    zone: tzinfo,
) -> None:
    """One of a rater's measures at each refit, with its 95% band."""
    points = [point for point in points if getattr(point, measure)]
    mean, lower, upper = _columns([getattr(point, measure) for point in points])
    is_timed = all(is_dated(point.at) for point in points) and len({*onsets, *(point.at for point in points)}) > 1
    along: Any = [point.at if is_timed else point.responses for point in points]
    _figure(axes).set_size_inches(3.5, 2.6)
    axes.axhline(0, color=GREY, linewidth=0.7)
    axes.fill_between(along, lower, upper, color=BLUE, alpha=0.16, linewidth=0)
    axes.plot(along, mean, color=BLUE, marker="o" if len(points) < 30 else "", markersize=3)
    axes.set_ylabel(label)
    if measure != "discrimination":
        axes.update_datalim([(0, -0.5), (0, 0.5)], updatex=False)  # so that noise does not fill the plot
    if len(set(along)) == 1:  # a band needs two ends
        axes.vlines(along, lower, upper, color=BLUE)
    if not is_timed:
        axes.set_xlabel("Responses scored")
        axes.locator_params("x", integer=True, min_n_ticks=1)
        return
    locator = dates.AutoDateLocator(zone, minticks=2, maxticks=5, interval_multiples=False)
    formatter = dates.ConciseDateFormatter(locator, zone, DATE_FORMATS, zero_formats=ZERO_FORMATS, show_offset=False)
    axes.xaxis.set(major_locator=locator, major_formatter=formatter)
    axes.set_xlabel(f"Time ({zone})")
    key = {}
    for name, times, colour, dash in (("Estimated onset", onsets, RED, "--"), ("Retrained", retrainings, INK, ":")):
        for time in times:
            key[name] = axes.axvline(dates.date2num(time), color=colour, linestyle=dash, linewidth=1.3)
    _legend(axes, key)


@_image
def expected_scores(axes: Axes, curves: Sequence[Curve]) -> None:
    """The score that a rater is expected to give each group, against a typical rater's."""
    ends = [min(curves[0].typical), max(curves[0].typical)]
    key = {"Typical rater": axes.plot(ends, ends, color=GREY, linewidth=0.7)[0]}
    for curve, colour, dash in zip(curves, cycle(COLOURS), cycle(DASHES)):
        name = f"Group {curve.group}" if curve.group else "All responses"
        key[name] = axes.plot(curve.typical, curve.expected, color=colour, linestyle=dash, linewidth=1.8)[0]
    axes.set(xlabel="A typical rater's score", ylabel="Expected score")
    _legend(axes, key)


@_image
def category_use(axes: Axes, labels: Sequence[str], own: Sequence[int], others: Sequence[int]) -> None:
    """A rater's share of each score beside the other raters', as a strip that is the same size on any scale."""
    _figure(axes).set_size_inches(7.5, 1.9)
    key = {}
    for name, counts, offset, colour in (("You", own, -0.19, BLUE), ("Other raters", others, 0.19, PALE)):
        if total := sum(counts):
            key[name] = axes.bar(np.arange(len(labels)) + offset, np.divide(counts, total), 0.36, color=colour)
    every = len(labels) // 25 + 1
    axes.set_xticks(range(0, len(labels), every), [_short(label) for label in labels[::every]])
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_xlabel("Score")
    _legend(axes, key)


@_image
def intervals_by_rater(axes: Axes, intervals: Mapping[str, Interval], alerted: Collection[str], label: str) -> None:
    """Every rater's estimate and 95% interval, largest first."""
    raters = sorted(intervals, key=lambda rater: intervals[rater].mean)
    mean, lower, upper = _columns([intervals[rater] for rater in raters])
    row, is_alerted = np.arange(len(raters)), np.array([rater in alerted for rater in raters])
    is_crowded = len(raters) > MOST_NAMED
    key = {}
    for name, which, colour, marker in (
        (OTHERS, ~is_alerted, BLUE, "o"),
        (ALERTED, is_alerted, RED, "D"),
    ):
        if not which.any():
            continue
        is_faint = is_crowded and name == OTHERS
        # One broken line is far quicker to draw than a line for each rater.
        ends = np.column_stack([lower, upper, np.full(len(row), np.nan)])[which].ravel()
        axes.plot(ends, row[which].repeat(3), color="#b9d0e4" if is_faint else colour, linewidth=1.1, zorder=1)
        (key[name],) = _points(axes, mean[which], row[which], colour, marker, is_faint)
    axes.axvline(0, color=GREY, linewidth=0.7)
    axes.set_xlabel(label)
    _name_rows(axes, raters)
    _legend(axes, key if is_alerted.any() else {})


@_image
def discrimination_by_domain(
    axes: Axes, with_expert: Mapping[str, ByRater], without_expert: Mapping[str, ByRater]
) -> None:
    """A strip of raters for each domain and each of the two fits."""
    domains = list({**with_expert, **without_expert})
    key = {}
    for name, fit, offset, colour, marker in (
        ("With the expert", with_expert, -0.2 if without_expert else 0, BLUE, "o"),
        ("Without", without_expert, 0.2, SLATE, "^"),
    ):
        if fit:
            rows = [domains.index(domain) + np.linspace(-0.1, 0.1, len(values)) for domain, values in fit.items()]
            values = [value for domain in fit.values() for value in domain.values()]
            (key[name],) = _points(axes, values, np.concatenate(rows) + offset, colour, marker, len(values) > 200)
    axes.set_yticks(range(len(domains)), [_short(domain or "Score") for domain in domains])
    _figure(axes).set_figheight(1.1 + 0.45 * min(len(domains), 8))
    axes.set(xlabel="Discrimination", ylim=(len(domains) - 0.5, -0.5))
    _legend(axes, key if without_expert else {})


@_image
def discrimination_compared(axes: Axes, with_expert: ByRater, without: ByRater, alerted: Collection[str]) -> None:
    """Each rater's discrimination in one domain, with the expert's scores against without them."""
    pairs = {rater: (value, with_expert[rater]) for rater, value in without.items()}
    key = {}
    for name, is_alerted, colour, marker in (
        (OTHERS, False, BLUE, "o"),
        (ALERTED, True, RED, "D"),
    ):
        if chosen := [pair for rater, pair in pairs.items() if (rater in alerted) == is_alerted]:
            x, y = np.transpose(chosen)
            (key[name],) = _points(axes, x, y, colour, marker, len(chosen) > 200)
    lowest = min(pairs, key=with_expert.__getitem__)
    axes.annotate(_short(lowest), pairs[lowest], (6, -3), textcoords="offset points", fontsize=8.5)
    key["No difference"] = axes.axline((with_expert[lowest],) * 2, slope=1, color=GREY, linewidth=0.7)
    axes.set(xlabel="Discrimination without the expert", ylabel="With the expert")
    if ALERTED not in key:
        del key[OTHERS]
    _legend(axes, key)


@_image
def relative_thresholds(axes: Axes, thresholds: Mapping[str, Mapping[int, float]], steps: int) -> None:
    """Each rater's thresholds against the optimum, (2k − 1) / (2(K − 1)) for step k of K categories."""
    raters = list(thresholds)[::-1]
    key = {}
    for step, colour, marker in zip(range(steps), cycle((BLUE, SLATE)), cycle(MARKERS)):
        key["Optimum"] = axes.axvline((2 * step + 1) / (2 * steps), color=INK, linestyle="--", linewidth=0.8, zorder=3)
        values = [thresholds[rater].get(step + 1, np.nan) for rater in raters]
        # A discrimination near zero sends thresholds far out; those are drawn at the edge.
        (points,) = _points(axes, np.clip(values, -0.3, 1.3), range(len(raters)), colour, marker, len(raters) > 200)
        if steps < len(MARKERS):
            key[f"Step {step + 1}"] = points
    axes.set_xlabel("Relative threshold")
    _name_rows(axes, raters)
    _legend(axes, key)


def _columns(intervals: Sequence[Interval]) -> Any:
    return np.array([(interval.mean, interval.lower, interval.upper) for interval in intervals]).T


def _points(axes: Axes, x: Any, y: Any, colour: str, marker: str, is_small: bool) -> list[Line2D]:
    size = 1.8 if is_small else 4.5
    return axes.plot(x, y, marker, color=colour, markersize=size, markeredgewidth=0, rasterized=len(x) > MOST_SHAPES)


def _name_rows(axes: Axes, raters: Sequence[str]) -> None:
    if len(raters) > MOST_NAMED:
        axes.set(yticks=[], ylabel=f"{len(raters):,} raters")
        return
    axes.set_yticks(range(len(raters)), [_short(rater) for rater in raters], fontsize=8.5)
    axes.tick_params("y", length=0)
    axes.set_ylim(-0.8, len(raters) - 0.2)
    _figure(axes).set_figheight(max(HEIGHT, 0.9 + 0.15 * len(raters)))


def _legend(axes: Axes, key: Mapping[str, Any]) -> None:
    if key:
        labels = [_short(name, 24) for name in key]
        columns = 6 if max(map(len, labels)) < 8 else 3
        legend = _figure(axes).legend(list(key.values()), labels, loc="outside upper center", ncols=columns, fontsize=9)
        for line in legend.get_lines():
            line.set(markersize=4.5, rasterized=False)


def _figure(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure


def _short(text: str, length: int = 16) -> str:
    """Return a label that fits, and that XML can carry. Ids often differ only at the end."""
    text = one_line(text)
    return text if len(text) <= length else f"{text[: length - 7]}…{text[-6:]}"
