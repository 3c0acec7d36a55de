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

# The columns that are not null, each in a text that PostgreSQL reads.
Row = dict[str, str]


def quoted(item: Any, avro: Any) -> str:
    if item is None:
        return "NULL"
    return '"' + text(item, avro).replace("\\", "\\\\").replace('"', '\\"') + '"'


def text(value: Any, avro: Any) -> str:
    kind = avro[1] if isinstance(avro[1], dict) else {}
    name = kind.get("connect.name")
    match value:
        case bool():
            return str(int(value))
        case list():
            return "{" + ",".join(quoted(item, kind["items"]) for item in value) + "}"
        case {"scale": scale, "value": unscaled}:
            return f"{int.from_bytes(unscaled, 'big', signed=True)}e-{scale}"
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


def row(envelope: Any, side: str, fields: Any) -> Row:
    texts = {}
    for field in fields:
        column = field.get("millrace.column", field["name"])
        if (exact := envelope["exact"].get(f"{side}.{field['name']}")) is not None:
            texts[column] = exact
        elif (value := envelope[side][field["name"]]) is not None:
            texts[column] = text(value, field["type"])
    return texts


def apply(envelope: Any, fields: Any, rows: list[Row], keyed: bool) -> None:
    """Changes the rows that have one key, or all the rows of a table without a key."""
    op = envelope["op"]
    if op in ("u", "d"):
        before = row(envelope, "before", fields)
        if before not in rows:
            raise ValueError(f"{envelope} changes none of {rows}")
        rows.remove(before)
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

    rebuilt = [
        {"schema": schema, "table": table, "rows": [r for rs in tables[topic].values() for r in rs]}
        for topic, (schema, table) in names.items()
    ]
    json.dump(rebuilt, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
