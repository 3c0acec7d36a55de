# The pipeline of docker-compose.yml's profile "feed": a topic for each table, such as shop.public.orders.
name: analytics
kafka:
  brokers: ["${KAFKA_BROKER}"]
sites:
  prod: {url: "${SOURCE_URL}"}
  lake:
    feed: {topic_prefix: shop, serve_registry: "${REGISTRY_LISTEN}"}
routes:
  - from: prod
    to: lake
