// Capture follows each source's log into Kafka.
package main

import "github.com/millrace-db/millrace/internal/cli"

func main() { cli.Capture() }
