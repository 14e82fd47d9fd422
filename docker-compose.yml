# The sample join: Kafka, a traffic generator and two workers.
#
#   docker compose up --build
#   docker compose kill worker-1 && docker compose start worker-1
#   docker compose stop traffic && docker compose run --rm --no-deps traffic ad-traffic --brokers kafka:9092 check
name: tidegate

x-sample: &sample
  build: .
  # Passes signals on to ad-traffic, which has no handlers of its own.
  init: true
  read_only: true
  depends_on:
    topics:
      condition: service_completed_successfully

x-worker: &worker
  <<: *sample
  restart: on-failure
  # A worker takes half of this as its memory budget.
  mem_limit: 1g
  # Longer than `worker.shutdown_timeout`.
  stop_grace_period: 30s

services:
  kafka:
    image: apache/kafka:4.4.0
    env_file: config/compose-kafka.env
    volumes: ["kafka:/var/lib/kafka/data"]

  topics:
    <<: *sample
    command: ad-traffic --brokers kafka:9092 topics
    depends_on: [kafka]

  traffic:
    <<: *sample
    command: ad-traffic --brokers kafka:9092 send

  watch:
    <<: *sample
    command: ad-traffic --brokers kafka:9092 watch

  worker-1:
    <<: *worker
    environment:
      TIDEGATE_KAFKA__BROKERS: kafka:9092
      TIDEGATE_WORKER__ID: worker-1
    volumes: ["worker-1:/app/state"]

  worker-2:
    <<: *worker
    environment:
      TIDEGATE_KAFKA__BROKERS: kafka:9092
      TIDEGATE_WORKER__ID: worker-2
    volumes: ["worker-2:/app/state"]

volumes:
  kafka:
  worker-1:
  worker-2:
