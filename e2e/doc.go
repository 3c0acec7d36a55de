// Package e2e drives the built programs as a user would, on real Kafka and on
// each supported PostgreSQL. It holds only tests, which need
// `scripts/install postgres-15 postgres-18 kafka`.
//
// Tests share one broker and one server per version, each with databases and a
// pipeline name of its own. A test that stops a server starts its own.
package e2e
