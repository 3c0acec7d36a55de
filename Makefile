# Each target installs what it needs, outside the repository: see scripts/install.
# ARGS goes to the command, as in: make bench ARGS="-only bank -scale 0.2"

.PHONY: build demo test lint bench

build:
	go build -o bin/ ./cmd/...

demo:
	scripts/install postgres
	go run ./cmd/millrace demo $(ARGS)

test:
	scripts/install postgres-15 postgres-18 kafka promtool compose
	go test -timeout 14m ./... $(ARGS)

lint:
	scripts/install linters
	scripts/lint

bench:
	scripts/install postgres-18 kafka debezium
	go run ./bench $(ARGS)
