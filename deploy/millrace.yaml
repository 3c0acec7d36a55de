# The pipeline of docker-compose.yml, which sets these variables.
name: shop
kafka:
  brokers: ["${KAFKA_BROKER}"]
sites:
  prod:    {url: "${SOURCE_URL}"}
  replica: {url: "${TARGET_URL}"}
routes:
  - from: prod
    to: replica
    lanes: 6 # shared among the copies of apply
