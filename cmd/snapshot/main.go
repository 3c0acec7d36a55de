// Snapshot copies each source's tables into Kafka, exactly as they were at one LSN.
package main

import "github.com/millrace-db/millrace/internal/cli"

func main() { cli.Snapshot() }
