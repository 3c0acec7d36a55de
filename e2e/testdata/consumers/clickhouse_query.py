"""Runs a script in an embedded ClickHouse, and prints a query's result once it is as expected.

clickhouse_query.py DIRECTORY SCRIPT QUERY EXPECTED
"""

import re
import sys
import time
from importlib import import_module

PATIENCE = 90


def main(directory: str, script: str, query: str, expected: str) -> None:
    # Only `make consumers` installs it, so the type checker does not have it.
    session = import_module("chdb.session").Session(directory)
    *tables, view = script.rstrip(";\n").split(";\n")
    for statement in [*tables, "SET stream_like_engine_allow_direct_select = 1"]:
        session.query(statement)
    # Embedded, it runs no view in the background.
    transfer = re.sub(r"CREATE MATERIALIZED VIEW \w+ TO (\w+) AS", r"INSERT INTO \1", view)
    result, deadline = "", time.monotonic() + PATIENCE
    while result != expected and time.monotonic() < deadline:
        session.query(transfer)
        result = str(session.query(query, "TSVRaw")).strip()
    session.close()
    print(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
