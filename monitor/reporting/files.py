"""A table as a file that a spreadsheet program opens."""

from io import BytesIO

from monitor.errors import MonitorError
from monitor.records.messages import Table

MOST_WORKBOOK_ROWS = 2**20 - 1


def as_file(table: Table, kind: str) -> bytes:
    """Return `csv` or `xlsx`. Only a workbook can say that 007 is text."""
    if kind != "xlsx":
        return table.as_csv().encode("utf-8-sig")  # without the mark, Excel misreads any id that is not ASCII
    if len(table.rows) > MOST_WORKBOOK_ROWS:
        raise MonitorError(f"A workbook holds at most {MOST_WORKBOOK_ROWS:,} rows. Take this list as CSV.")
    from xlsxwriter import Workbook

    file = BytesIO()
    with Workbook(file, {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}) as book:
        sheet = book.add_worksheet(table.title)
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # even "{=1}" stays text
        sheet.write_row(0, 0, table.columns, book.add_format({"bold": True}))
        for number, row in enumerate(table.rows, 1):
            sheet.write_row(number, 0, row)
        sheet.freeze_panes(1, 0)
        sheet.autofit()
    return file.getvalue()
