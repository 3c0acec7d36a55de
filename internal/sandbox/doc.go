// Package sandbox runs throwaway PostgreSQL and Kafka servers, and programs beside them, for
// the tests, the benchmark and the demo. A server listens on loopback only and keeps its files
// in a temporary directory that Close deletes.
//
// The package imports nothing else from Millrace, so Diff is an independent judge of a replica.
package sandbox
