"""Replays the Avro feed of a table with a primary key into DuckDB, and prints the table.

python into_duckdb.py localhost:9092 http://localhost:8081 shop.public.orders shop.duckdb
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

import duckdb
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

# By Avro's logical type or Debezium's name, or else by Avro's plain type.
TYPES = {
    "boolean": "BOOLEAN",
    "int": "INTEGER",
    "long": "BIGINT",
    "float": "FLOAT",
    "double": "DOUBLE",
    "bytes": "BLOB",
    "string": "VARCHAR",
    "date": "DATE",
    "time-millis": "TIME",
    "time-micros": "TIME",
    "local-timestamp-millis": "TIMESTAMP",
    "local-timestamp-micros": "TIMESTAMP",
    "io.debezium.time.ZonedTimestamp": "TIMESTAMPTZ",
    "io.debezium.data.VariableScaleDecimal": "STRUCT(scale INTEGER, value BLOB)",
    "io.debezium.data.geometry.Point": "STRUCT(x DOUBLE, y DOUBLE, wkb BLOB, srid INTEGER)",
}


def read(brokers: str, topics: list[str]) -> Iterator[Message]:
    """Yields the topics' committed records, from their start to their present end."""
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": "into-duckdb",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 50,
            "isolation.level": "read_committed",
        }
    )
    try:
        known = consumer.list_topics(timeout=30).topics
        unread = {(topic, p) for topic in topics for p in known[topic].partitions}
        consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for topic, p in unread])
        while unread:
            if (message := consumer.poll(1)) is None:
                continue
            if (error := message.error()) is None:
                yield message
            elif error.code() == KafkaError._PARTITION_EOF:
                unread -= {(message.topic(), message.partition())}
            else:
                raise KafkaException(error)
    finally:
        consumer.close()


def sql_type(avro: Any) -> str:
    """Returns DuckDB's type for an optional Avro type."""
    kind = avro[1] if isinstance(avro[1], dict) else {"type": avro[1]}
    if kind["type"] == "array":
        return sql_type(kind["items"]) + "[]"
    if kind.get("logicalType") == "decimal":
        return f"DECIMAL({kind['precision']}, {kind['scale']})"
    names = (kind.get("logicalType"), kind.get("connect.name"), kind["type"])
    return next(TYPES[name] for name in names if name in TYPES)


def main(brokers: str, registry_url: str, topic: str, database: str) -> None:
    registry = SchemaRegistryClient({"url": registry_url})
    deserialize = AvroDeserializer(registry)
    latest: dict[bytes | None, Any] = {}
    for message in read(brokers, [topic]):
        if message.key() is None:
            sys.exit(f"{topic} has no keys: this example needs a table with a primary key")
        context = SerializationContext(topic, MessageField.VALUE)
        latest[message.key()] = deserialize(message.value(), context)

    schema = json.loads(registry.get_latest_version(f"{topic}-value").schema.schema_str or "")
    fields = schema["fields"][0]["type"][1]["fields"]
    columns = ", ".join(f'"{field["name"]}" {sql_type(field["type"])}' for field in fields)
    # The last column keeps the text of values that their type cannot hold, such as NaN.
    rows = [
        [envelope["after"].get(field["name"]) for field in fields]
        + [json.dumps({k: v for k, v in envelope["exact"].items() if k.startswith("after.")})]
        for envelope in latest.values()
        if envelope and envelope["op"] != "d"
    ]
    table = f'"{topic.rpartition(".")[2]}"'
    with duckdb.connect(database) as db:
        db.begin()
        db.execute(f"CREATE OR REPLACE TABLE {table} ({columns}, _exact JSON)")
        if rows:
            db.executemany(f"INSERT INTO {table} VALUES ({'?, ' * len(fields)}?)", rows)
        db.commit()
        texts = ", ".join(
            f"""coalesce(_exact ->> 'after.{name}', "{name}"::VARCHAR, 'NULL')"""
            for name in (field["name"] for field in fields)
        )
        for row in db.execute(f"SELECT {texts} FROM {table} ORDER BY {table}").fetchall():
            print(*row, sep="\t")


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
