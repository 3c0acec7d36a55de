-- Keeps a copy of an orders table from its Avro feed. Query it with FINAL.
CREATE TABLE orders (
  id Int64, customer Nullable(String), total Nullable(Decimal(12, 2)), due Nullable(Date32),
  placed Nullable(DateTime64(6, 'UTC')), version UInt64, deleted UInt8
) ENGINE = ReplacingMergeTree(version, deleted) ORDER BY id;

-- ClickHouse reads only what is committed, and skips tombstones.
CREATE TABLE orders_feed (
  op String,
  `before.Value.id` Nullable(Int64),
  `after.Value.id` Nullable(Int64),
  `after.Value.customer` Nullable(String),
  `after.Value.total` Nullable(Decimal(12, 2)),
  `after.Value.due` Nullable(Date32),
  `after.Value.placed` Nullable(String)
) ENGINE = Kafka SETTINGS
  kafka_broker_list = 'localhost:9092',
  kafka_topic_list = 'shop.public.orders',
  kafka_group_name = 'clickhouse',
  kafka_format = 'AvroConfluent',
  format_avro_schema_registry_url = 'http://localhost:8081',
  input_format_avro_allow_missing_fields = 1;

-- A key stays in one partition, so the offset orders its changes.
CREATE MATERIALIZED VIEW orders_changes TO orders AS SELECT
  assumeNotNull(coalesce(`after.Value.id`, `before.Value.id`)) AS id,
  `after.Value.customer` AS customer,
  `after.Value.total` AS total,
  `after.Value.due` AS due,
  parseDateTime64BestEffortOrNull(`after.Value.placed`, 6, 'UTC') AS placed,
  _offset AS version,
  op = 'd' AS deleted
FROM orders_feed;
