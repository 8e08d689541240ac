"""The settings that say which of a database's tables to follow."""

from typing import Self

from pydantic import model_validator

from monitor.api import Holds, Section


class TableSettings(Section):
    table: str | None = None
    query: str | None = None
    expert_table: str | None = None
    groups_table: str | None = None

    @model_validator(mode="after")
    def _table_or_query(self) -> Self:
        if self.table and self.query:
            raise ValueError("give table or query, not both")
        return self

    @property
    def side_tables(self) -> dict[Holds, str]:
        tables: dict[Holds, str | None] = {"expert": self.expert_table, "groups": self.groups_table}
        return {holds: table for holds, table in tables.items() if table}
