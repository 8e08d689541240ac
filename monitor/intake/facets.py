"""Reads the data in a specification file for Linacre's Facets program, as one row for each observation."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from monitor.intake.delimited import FLAW, read_rows
from monitor.intake.vocabulary import HEADERS, plain
from monitor.intake.workspace import RawTable, Workspace

SPECIFICATION = re.compile(r"([A-Za-z][^=,]*)=(.*)")
RANGE = re.compile(r"(\d{1,9})\s*-\s*(\d{1,9})a?")
TOP_CATEGORY = re.compile(r"[,=]\s*R(\d+)K?\s*(?:,[\d. ]*)?$", re.IGNORECASE)

Line = tuple[int, str]


def is_specification(text: str) -> bool:
    return all(re.search(rf"(?im)^[ \t]*{start}", text) for start in (r"fac[a-z ]*=\s*\d", r"(?:mo|la)[a-z ]*="))


@dataclass(frozen=True)
class _Facet:
    name: str
    labels: dict[str, str]
    """By element number. It is empty unless the labels tell the elements apart."""


def read_specification(space: Workspace, text: str) -> RawTable:
    settings, data = _split(text)

    def setting(start: str) -> list[str]:
        """Return a specification's value and the lines of its list. Only the start of its name matters."""
        return [line for name, lines in settings if name.startswith(start) for line in lines if line]

    def values(start: str) -> list[str]:
        return [cell for line in setting(start) for cell in _cells(line)]

    if files := setting("da"):
        raise space.error(f"this Facets specification keeps its data in {files[0]}. Paste them below a line `Data=`.")
    order = values("en") or [str(number + 1) for number in range(min(int(re.split(r"\D", values("fac")[0])[0]), 99))]
    fixed = [_cells(line) for line in setting("dv") if line != "*"]
    if len(set(order)) < len(order) or any(len(cells) != 2 or cells[0] not in order for cells in fixed):
        raise space.error(
            "this Facets specification enters a facet twice, or takes one from another's labels with Dvalues=. "
            "Have Facets write its residuals file, and read that."
        )
    named = _facets(setting("la"))
    facets = [named.get(number, _Facet(f"Facet {number}", {})) for number in order]
    tops = [TOP_CATEGORY.search(line) for line in setting("mo") if line != "*"]
    reader = _DataReader(
        facets,
        dict(sorted((order.index(number), value) for number, value in fixed)),
        {"", *values("mi")},
        max(int(top[1]) for top in tops if top) if tops and all(tops) else None,
    )
    rows = (row for line in data for row in reader.observations(*line))
    table = read_rows(space, [*(facet.name for facet in facets), "score"], rows, first_row=1)
    raters = next((named[number].name for number in values("interr") if number in named), None)
    return replace(table, columns=_roles([facet.name for facet in facets], raters))


def _split(text: str) -> tuple[list[tuple[str, list[str]]], list[Line]]:
    """Return each specification's name and lines, and the numbered lines of data. Comments are left out."""
    lines = ((number, line.partition(";")[0].strip()) for number, line in enumerate(text.splitlines(), 1))
    settings: list[tuple[str, list[str]]] = [("", [])]
    for _, line in lines:
        if match := SPECIFICATION.fullmatch(line):
            settings.append((plain(match[1]), [match[2].strip()]))
            if settings[-1][0].startswith("da") and not match[2].strip():
                break
        else:
            settings[-1][1].append(line)
    return settings, [(number, line) for number, line in lines if line not in ("", "*")]


def _cells(line: str) -> list[str]:
    return [cell.strip(' "') for cell in re.split("[,=\t]", line)]


def _facets(lines: list[str]) -> dict[str, _Facet]:
    """Return the facets by number. Each is a line that names it, lines of elements, and a `*`."""
    facets = {}
    for block in re.split(r"(?m)^\*$", "\n".join(line for line in lines if line[0] in "*0123456789")):
        if entries := [[*_cells(line), ""] for line in block.strip().splitlines()]:
            (number, name, *_), *elements = entries
            labels = {element: label for element, label, *_ in elements if element.isdigit() and label}
            are_distinct = len(set(labels.values())) == len(elements)
            facets[number] = _Facet(name or f"Facet {number}", labels if are_distinct else {})
    return facets


@dataclass(frozen=True)
class _DataReader:
    facets: list[_Facet]
    fixed: dict[int, str]
    """What Dvalues= puts at some places in every line."""
    missing: set[str]
    top: int | None
    """The highest category that the models allow."""

    def observations(self, number: int, line: str) -> Iterator[list[str]]:
        """Yield the line's observations. One facet may be a range of elements, with an observation for each."""
        cells = _cells(line) if re.search("[,\t]", line) else line.split()
        for place, value in self.fixed.items():
            cells.insert(place, value)
        elements, scores = cells[: len(self.facets)], cells[len(self.facets) :]
        ranges = [(place, match) for place, match in enumerate(map(RANGE.fullmatch, elements)) if match]
        place, first, last = (ranges[0][0], *map(int, ranges[0][1].groups())) if ranges else (-1, 0, 0)
        if not scores or len(ranges) > 1 or any(scores[last - first + 1 :]) or re.fullmatch(r"[Rr][\d.]+", cells[0]):
            yield [*elements, f"{FLAW}line {number} is weighted, or does not have one observation for each element"]
            return
        for element, score in enumerate(scores, first):
            named = [str(element) if index == place else text for index, text in enumerate(elements)]
            row = [facet.labels.get(text, text) for facet, text in zip(self.facets, named, strict=True)]
            if score in self.missing:
                continue
            is_outside = re.fullmatch(r"-?\d{1,9}", score) and self.top and not 0 <= int(score) <= self.top
            flaws = [f"{FLAW}{score} is outside the model's categories, 0 to {self.top}"] if is_outside else []
            yield [*row, score, *flaws]


def _roles(names: list[str], raters: str | None) -> dict[str, str]:
    """Return the facet for each field, as far as the facets' names tell. A response is one writer's on one task."""

    def called(*words: str) -> list[str]:
        return [name for name in names if {plain(name), plain(name).removesuffix("s")} & {*words}]

    domains = (called(*HEADERS["domain"], "category", "categories", "scale") or called("item"))[:1]
    writers = called(*HEADERS["response_id"])
    tasks = [name for name in called("task", "prompt", "topic", "item", "question") if name not in domains]
    roles = {
        "response_id": writers and writers + tasks,
        "rater_id": [raters] if raters else called(*HEADERS["rater_id"])[:1],
        "domain": domains,
    }
    return {field: " + ".join(facets) for field, facets in roles.items() if facets}
