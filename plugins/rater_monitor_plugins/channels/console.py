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
        return f"{facts.get('key', notice.heading)}:"
    pools = facts.get("pools") or [facts["pool"]]  # a message that an earlier release queued has only `pool`
    named = ", ".join(str(pool) for pool in pools if pool) if isinstance(pools, list) else ""
    subject = facts["team"] if facts.get("about") == "team" else facts["rater_id"]
    return f"{facts['detector']} {subject or '-'} [{facts['alert_id']}{named and f' in {named}'}]"
