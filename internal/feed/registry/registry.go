// Package registry keeps a feed's Avro schemas where consumers find them: in any registry
// with Confluent's API, or in a Kafka topic from which it serves that API itself.
package registry

import "context"

// Registry gives schemas their ids. It is safe for concurrent use.
type Registry interface {
	// Register returns the id of a schema, and makes it the subject's newest version unless it is one already.
	Register(ctx context.Context, subject, schema string) (id int, err error)
	Schema(ctx context.Context, id int) (string, error)
	Close()
}
