"""The templates' environment. It needs no request, so reports use it too."""

from datetime import datetime
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from monitor.delivery import wording as messages
from monitor.reporting.daily import COMPARISONS, judge
from monitor.settings import Settings
from monitor.web import figures, selections, wording

STYLESHEET = (files("monitor.web") / "static" / "style.css").read_text(encoding="utf-8")


@pass_context
def _moment(context: Context, time: datetime | str) -> str:
    return wording.moment(time, context["settings"].detection.time_zone)


_environment = Environment(
    loader=PackageLoader("monitor.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.globals.update(
    figures=figures,
    selections=selections,
    wording=wording,
    messages=messages,
    comparisons=COMPARISONS,
    judge=judge,
    stylesheet=Markup(STYLESHEET),
    url_for=None,
)
_environment.filters.update(
    moment=_moment,
    retraining_time=selections.retrained_at,
    widest_gap=selections.widest_gap,
    ago=wording.ago,
    counted=wording.count,
    number=wording.number,
    percent=wording.percent,
    day=wording.day,
    whole=wording.whole,
    team_name=messages.team_name,
    pool_name=messages.pool_name,
    pools=wording.pools,
    words=wording.words,
)


def render(template: str, settings: Settings, /, **values: object) -> str:
    return _environment.get_template(template).render(settings=settings, **values)
