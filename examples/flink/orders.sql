-- The feed of an orders table, with `format: json`, as a changing table of Flink SQL.
CREATE TABLE orders (
  id        BIGINT,
  customer  STRING,
  total     DECIMAL(12, 2),
  due       INT,
  shipped   BIGINT,
  placed    TIMESTAMP_LTZ(6),
  tags      ARRAY<STRING>,
  -- A date is in days and a timestamp in microseconds, as with Debezium.
  due_date   AS CAST(TIMESTAMPADD(DAY, due, TIMESTAMP '1970-01-01 00:00:00') AS DATE)
) WITH (
  'connector' = 'kafka',
  'topic' = 'shop.public.orders',
  'properties.bootstrap.servers' = 'localhost:9092',
  'properties.isolation.level' = 'read_committed',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'debezium-json',
  'debezium-json.timestamp-format.standard' = 'ISO-8601'
)
