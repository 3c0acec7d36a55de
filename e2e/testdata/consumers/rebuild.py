"""Rebuilds tables from their feeds with Confluent's deserializer, and prints them as JSON.

rebuild.py BROKERS REGISTRY TOPIC...

It knows only what docs/feed-consumers.md says. A change that repeats or skips another is an error.
"""

import json
import sys
from collections import defaultdict
from datetime import date, time
from decimal import Decimal
from functools import cache
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext
from into_duckdb import read

# Each column in a text that PostgreSQL reads.
Row = dict[str, str | None]


def quote(item: str | None) -> str:
    if item is None:
        return "NULL"
    return '"' + item.replace("\\", "\\\\").replace('"', '\\"') + '"'


def text(value: Any, avro: Any, sql_type: str) -> str | None:
    kind = avro[1] if isinstance(avro[1], dict) else {}
    name = kind.get("connect.name")
    match value:
        case None:
            return None
        case bool():
            return str(int(value))
        case list():
            return (
                "{" + ",".join(quote(text(item, kind["items"], sql_type)) for item in value) + "}"
            )
        case {"scale": scale, "value": unscaled}:
            return f"{Decimal(int.from_bytes(unscaled, 'big', signed=True))}e-{scale}"
        case {"x": x, "y": y}:
            return f"({x},{y})"
        case str() if "hstore" in sql_type:
            return ",".join(f"{quote(k)}=>{quote(v)}" for k, v in json.loads(value).items())
        case bytes() if sql_type.startswith("bit varying"):
            return format(int.from_bytes(value, "little"), "b") if value else ""
        case bytes() if name == "io.debezium.data.Bits":
            return format(
                int.from_bytes(value, "little"), f"0{kind['connect.parameters']['length']}b"
            )
        case bytes():
            return "\\x" + value.hex()
        case int() if name == "io.debezium.time.MicroDuration":
            seconds, micros = divmod(abs(value), 10**6)
            minutes, seconds = divmod(seconds, 60)
            return f"{'-' * (value < 0)}{minutes // 60}:{minutes % 60}:{seconds}.{micros:06}"
        case Decimal():
            return format(value, "f")
        case date() | time():
            return value.isoformat()
    return str(value)


def column(field: Any) -> str:
    return str(field.get("millrace.column", field["name"]))


def row(envelope: Any, side: str, fields: Any) -> Row:
    texts: Row = {}
    for field in fields:
        typed = text(envelope[side][field["name"]], field["type"], field["millrace.type"])
        texts[column(field)] = envelope["exact"].get(f"{side}.{field['name']}", typed)
    return texts


def apply(envelope: Any, fields: Any, rows: list[Row], keyed: bool) -> None:
    """Changes the rows that have one key, or all the rows of a table without a key."""
    op = envelope["op"]
    if op in ("u", "d"):
        before = row(envelope, "before", fields)
        # Columns may have come or gone since a row was written.
        alike = [r for r in rows if all(r[name] == before[name] for name in r.keys() & before)]
        if not alike:
            raise ValueError(f"{envelope} changes none of {rows}")
        rows.remove(before if before in alike else alike[0])
    if op == "c" and keyed and rows:
        raise ValueError(f"{envelope} creates a key that {rows} has")
    if op != "d":
        rows[0 if keyed else len(rows) :] = [row(envelope, "after", fields)]


def main(brokers: str, registry_url: str, *topics: str) -> None:
    registry = SchemaRegistryClient({"url": registry_url})
    deserialize: Any = AvroDeserializer(registry)

    @cache
    def fields_of(schema_id: int) -> Any:
        schema = json.loads(registry.get_schema(schema_id).schema_str or "")
        return schema["fields"][0]["type"][1]["fields"]

    names: dict[str, tuple[str, str]] = {}
    tables: dict[str, dict[bytes | None, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for message in read(brokers, list(topics)):
        topic, key, value = message.topic() or "", message.key(), message.value()
        deserialize(key, SerializationContext(topic, MessageField.KEY))
        if value is None:
            tables[topic].pop(key, None)
            continue
        envelope = deserialize(value, SerializationContext(topic, MessageField.VALUE))
        names[topic] = envelope["source"]["schema"], envelope["source"]["table"]
        fields = fields_of(int.from_bytes(value[1:5], "big"))
        apply(envelope, fields, tables[topic][key], keyed=key is not None)

    rebuilt = []
    for topic, (schema, table) in names.items():
        fields = fields_of(registry.get_latest_version(f"{topic}-value").schema_id)
        rows = [
            {name: r[name] for name in map(column, fields) if r.get(name) is not None}
            for under_key in tables[topic].values()
            for r in under_key
        ]
        rebuilt.append({"schema": schema, "table": table, "rows": rows})
    json.dump(rebuilt, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
