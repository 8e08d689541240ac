"""The plots, as SVG images that a page or a report embeds. Shape and line style repeat whatever colour says."""

import re
import threading
import warnings
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta, tzinfo
from functools import wraps
from io import BytesIO
from itertools import cycle, takewhile
from math import ceil
from typing import Any, Concatenate, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from monitor.records.messages import one_line
from monitor.records.results import Curve, Interval, TrendPoint
from monitor.web.selections import MOST_NAMED
from monitor.web.wording import is_dated

Arguments = ParamSpec("Arguments")
ByRater = Mapping[str, float]

INK, GREY, SLATE, PALE, BLUE, RED = "#1c2733", "#5b6875", "#7f8c99", "#d5dbe1", "#1f5f99", "#b3400e"
COLOURS = (BLUE, RED, "#00795c", "#7a4b9d", "#8a6d00")
DASHES = ("-", "--", "-.", ":")
ONSET_DASHES = ("--", ":", "-.", (0, (8, 2)), (0, (3, 1, 1, 1, 1, 1)))
LABEL_BOX = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
MARKERS = "os^Dv"
ALERTED, OTHERS = "Has an alert about this", "Other raters"
WIDTH, HEIGHT = 4.4, 2.9
DAY = 24 * 60
TICK_MINUTES = (1, 5, 15, 30, 60, 120, 180, 360, 720)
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
    onsets: Sequence[tuple[str, datetime]],
    retrainings: Collection[datetime],
    zone: tzinfo,
) -> None:
    """One of a rater's measures at each refit, with its 95% band. All their measures share one span of time."""
    marks = [
        (f"Onset: {name[0].lower()}{name[1:]}", time, RED, dash)
        for (name, time), dash in zip(onsets, cycle(ONSET_DASHES))
    ]
    marks += [("Retrained", time, INK, "-") for time in retrainings]
    marks = [mark for mark in marks if is_dated(mark[1])]
    times = {*(mark[1] for mark in marks), *(point.at for point in points)}
    is_timed = all(map(is_dated, times)) and len(times) > 1

    def place(point: TrendPoint) -> float:
        return _on_clock(point.at, zone) if is_timed else point.responses

    known = [point for point in points if getattr(point, measure)]
    along, (mean, lower, upper) = list(map(place, known)), _columns([getattr(point, measure) for point in known])
    axes.axhline(0, color=GREY, linewidth=0.7)
    axes.fill_between(along, lower, upper, color=BLUE, alpha=0.16, linewidth=0)
    axes.plot(along, mean, color=BLUE, marker="o" if len(known) < 30 else "", markersize=3)
    axes.set_ylabel(label)
    axes.update_datalim([(place(point), 0) for point in points])
    if measure != "discrimination":
        axes.update_datalim([(0, -0.5), (0, 0.5)], updatex=False)  # so that noise does not fill the plot
    if len(set(along)) == 1:  # a band needs two ends
        axes.vlines(along, lower, upper, color=BLUE)
    key = {}
    if is_timed:
        for name, time, colour, dash in marks:
            key[name] = axes.axvline(_on_clock(time, zone), color=colour, linestyle=dash, linewidth=1.2)
        axes.autoscale_view()
        axes.set_xticks(*_time_ticks(*axes.get_xlim()))
    else:
        axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.set_xlabel(f"Time ({zone})" if is_timed else "Responses scored")
    _figure(axes).set_size_inches(3.5, 2.5 + 0.2 * len(key))
    _legend(axes, key, longest=44)


def _on_clock(time: datetime, zone: tzinfo) -> float:
    """Return minutes by the zone's wall clock, on which every day has 24 hours even when the clocks change."""
    return (time.astimezone(zone).replace(tzinfo=None) - datetime.min) / timedelta(minutes=1)


def _time_ticks(start: float, end: float) -> tuple[list[int], list[str]]:
    """Return up to four ticks at round times. Each names its day, and its time unless they are whole days apart."""
    least = (end - start) / 4
    step = next((minutes for minutes in TICK_MINUTES if minutes >= least), DAY * ceil(least / DAY))
    ticks = list(range(ceil(start / step) * step, int(end) + 1, step)) or [round(start)]
    times = [datetime.min + timedelta(minutes=tick) for tick in ticks]
    return ticks, [f"{time.day} {time:%b}" + (f"\n{time:%H:%M}" if step < DAY else "") for time in times]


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
    axes.set_xticks(range(0, len(labels), every), _distinct(labels[::every]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_xlabel("Score")
    _legend(axes, key)


@_image
def intervals_by_rater(axes: Axes, intervals: Mapping[str, Interval], alerted: Collection[str], label: str) -> None:
    """Raters' estimates and 95% intervals, largest first."""
    raters = sorted(intervals, key=lambda rater: intervals[rater].mean)
    mean, lower, upper = _columns([intervals[rater] for rater in raters])
    row, is_alerted = np.arange(len(raters)), np.array([rater in alerted for rater in raters])
    key = {}
    for name, which, colour, marker in (
        (OTHERS, ~is_alerted, BLUE, "o"),
        (ALERTED, is_alerted, RED, "D"),
    ):
        if not which.any():
            continue
        axes.hlines(row[which], lower[which], upper[which], color=colour, linewidth=1.1)
        (key[name],) = _points(axes, mean[which], row[which], colour, marker, is_small=False)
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
    axes.set_yticks(range(len(domains)), _distinct([domain or "Score" for domain in domains]))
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
    names = dict(zip(pairs, _distinct(list(pairs)), strict=True))
    for rater in {lowest, *sorted(set(alerted) & set(pairs), key=with_expert.__getitem__)[:5]}:
        axes.annotate(names[rater], pairs[rater], (6, -3), textcoords="offset points", fontsize=8.5, bbox=LABEL_BOX)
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
    axes.set_yticks(range(len(raters)), _distinct(raters), fontsize=8.5)
    axes.tick_params("y", length=0)
    axes.set_ylim(-0.8, len(raters) - 0.2)
    _figure(axes).set_figheight(max(HEIGHT, 0.9 + 0.15 * len(raters)))


def _legend(axes: Axes, key: Mapping[str, Any], longest: int = 24) -> None:
    if key:
        labels = _distinct(list(key), longest)
        columns = max(min(6, 66 // max(map(len, labels)) if longest <= 24 else 1), 1)
        legend = _figure(axes).legend(list(key.values()), labels, loc="outside upper center", ncols=columns, fontsize=9)
        for line in legend.get_lines():
            line.set(markersize=4.5, rasterized=False)


def _figure(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure


def _distinct(names: Sequence[str], length: int = 16) -> list[str]:
    """Return labels that XML can carry, and that are as short as they can be while no two are the same."""
    names, alike = [one_line(name) for name in names], defaultdict(set)
    for name in names:
        alike[_short(name, length)].add(name)
    labels = {name: _short(part, length) for some in alike.values() for name, part in _telling_parts(some).items()}
    return [labels[name] for name in names] if len({*labels.values()}) == len(labels) else _distinct(names, length + 4)


def _telling_parts(names: Collection[str]) -> dict[str, str]:
    """Leave out the words and numbers that several names all start or end with."""
    if len(names) == 1:
        return {name: name for name in names}
    words = {name: re.findall(r"\d+|[^\W\d_]+|.", name) for name in names}
    start = _shared_length(words.values())
    end = _shared_length(each[start:][::-1] for each in words.values())
    return {
        name: "…" * bool(start) + "".join(each[start : len(each) - end]) + "…" * bool(end)
        for name, each in words.items()
    }


def _shared_length(names: Iterable[list[str]]) -> int:
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False))))


def _short(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"
