"""Prints a line for each notice."""

import sys

from monitor.api import Message, Notice, Section, one_line


class Console:
    def __init__(self, settings: Section) -> None:
        pass

    def send(self, message: Message) -> None:
        lines = [one_line(f"{message.event.upper()} {_about(notice)} {notice.text}") for notice in message.notices]
        if message.table:
            lines += [f"  {line}" for line in message.table.as_text().splitlines()]
        text = "".join(f"{line}\n" for line in lines)
        encoding = sys.stdout.encoding or "utf-8"
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()


def _about(notice: Notice) -> str:
    facts = notice.facts
    if "alert_id" not in facts:
        return f"{notice.heading}:"
    where = f" in {facts['pool']}" if facts["pool"] else ""
    return f"{facts['detector']} {facts['rater_id'] or '-'} [{facts['alert_id']}{where}]"
