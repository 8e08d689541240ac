"""Renders a page for the current request."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any
from urllib.parse import unquote, urlencode

from flask import g, request, url_for

from monitor.web import templating
from monitor.web.sign_in import proxy_user


@dataclass(frozen=True)
class Page:
    """The part of a long table that the request asks for."""

    rows: Sequence[Any]
    number: int
    last: int
    total: int


def render(template: str, **values: object) -> str:
    return templating.render(
        template,
        g.settings,
        request=request,
        url_for=url_for,
        link=_link,
        user=g.get("user"),
        access=g.get("access"),
        alert_wording=g.access.alert_wording if g.get("access") else None,
        is_signed_in_by_proxy=bool(proxy_user(g.settings.web)),
        remembered_name=unquote(request.cookies.get("who", "")),
        **values,
    )


def page_of(rows: Sequence[Any], size: int = 50) -> Page:
    last = max(ceil(len(rows) / size), 1)
    number = min(max(request.args.get("page", 1, type=int), 1), last)
    return Page(rows[(number - 1) * size : number * size], number, last, len(rows))


def _link(**changes: object) -> str:
    """Return this page's query string with some parts changed; None drops a part."""
    return "?" + urlencode({name: value for name, value in (request.args.to_dict() | changes).items() if value})
