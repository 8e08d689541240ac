"""Lists and reports to download. Each list is offered as CSV and as a workbook."""

from flask import Blueprint, Response, g, request

from monitor.records.messages import Table
from monitor.reporting import daily as daily_report
from monitor.reporting.files import as_file
from monitor.storage.scores import one_or_all
from monitor.web import content, filters, reports, tables

downloads = Blueprint("downloads", __name__)
FORMAT = "<any(csv, xlsx):kind>"
MEDIA_TYPES = {"csv": "text/csv", "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"}


@downloads.get(f"/alerts/<alert_id>/rescore.{FORMAT}")
def rescore_list(alert_id: str, kind: str) -> Response:
    alert = g.access.alert(alert_id)
    return _file(f"rescore-{alert.id}", kind, tables.of_rows("Rescore list", *g.access.rescore_list(alert)))


@downloads.get(f"/second-reads.{FORMAT}")
def second_reads(kind: str) -> Response:
    found = filters.find_rereads(g.access, request.args)
    return _file("second-reads", kind, tables.of_rows("Second reads", found.column_names, found.to_pylist()))


@downloads.get(f"/rescoring.{FORMAT}")
def rescoring(kind: str) -> Response:
    rows = content.finished_queue(g.access, g.queues, request.args).rows
    return _file("rescoring-queue", kind, tables.of_rows("Rescoring queue", rows.column_names, rows.to_pylist()))


@downloads.get(f"/daily.{FORMAT}")
def daily(kind: str) -> Response:
    day = content.chosen_day(request.args.get("day"), content.days(g.access))
    lines = content.daily_lines(g.access, content.Whose.asked_for(request.args), one_or_all(day))
    return _file(f"daily-report-{day or 'all'}", kind, daily_report.table(lines))


@downloads.get("/daily.html")
def daily_document() -> str:
    day = content.chosen_day(request.args.get("day"), content.days(g.access))
    return reports.daily_report(g.access, content.Whose.asked_for(request.args), day)[0]


@downloads.get(f"/scorecard.{FORMAT}")
def scorecard(kind: str) -> Response:
    return _file("scorecard", kind, tables.of_scorecard(content.scorecard(g.access)))


def _file(name: str, kind: str, table: Table) -> Response:
    headers = {"Content-Disposition": f"attachment; filename={name}.{kind}"}
    return Response(as_file(table, kind), mimetype=MEDIA_TYPES[kind], headers=headers)
