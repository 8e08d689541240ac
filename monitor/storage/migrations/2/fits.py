"""Cases come to belong to a person, a team or a pool, and second reads can be asked for."""

import json
from collections import defaultdict
from typing import Any

from duckdb import DuckDBPyConnection

TABLES = """
ALTER TABLE pools DROP COLUMN history;

-- The alerts that stand against each person, team or pool, and the faults that are over, as JSON.
CREATE TABLE subjects (
    about VARCHAR,
    name VARCHAR,
    history VARCHAR NOT NULL,
    PRIMARY KEY (about, name)
);

CREATE TABLE rereads (
    pool VARCHAR,
    response_id VARCHAR,
    not_by VARCHAR NOT NULL, -- JSON
    requested_at TIMESTAMP NOT NULL,
    state VARCHAR NOT NULL,
    answered_by VARCHAR,
    about VARCHAR,           -- null for one that was drawn at random
    name VARCHAR,
    about_fairness BOOLEAN NOT NULL,
    PRIMARY KEY (pool, response_id)
);
"""


def migrate(cursor: DuckDBPyConnection) -> None:
    found = cursor.execute(
        "SELECT 'pool', pool, history FROM pools UNION ALL SELECT 'person', rater_id, state FROM raters"
    )
    cases: defaultdict[tuple[str, str], dict[object, dict[str, Any]]] = defaultdict(dict)
    mended: defaultdict[tuple[str, str], list[object]] = defaultdict(list)
    for about, name, text in found.fetchall():
        history = json.loads(text)
        mended[about, name] += history.get("mended", [])
        for case in history.get("cases", []):
            group = case["pattern"] and case["pattern"][2]
            case["pattern"] = case["pattern"] and [*case["pattern"], "group" if group else None]
            case |= {"effects": [case["effect"]], "wrong_key": case["detector"] == "suspect_check_paper"}
            # The same fault in two pools is now one case, and the firmer stands for both.
            identity = case["detector"], case["subject"], group
            if case["level"] == "act" or identity not in cases[about, name]:
                cases[about, name][identity] = case
    cursor.execute(TABLES)
    for subject, spans in mended.items():
        if spans or cases[subject]:
            history = json.dumps({"cases": list(cases[subject].values()), "mended": spans})
            cursor.execute("INSERT INTO subjects VALUES (?, ?, ?)", [*subject, history])
