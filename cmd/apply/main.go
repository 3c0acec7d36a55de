// Apply loads each target from Kafka and keeps it in step.
package main

import "github.com/millrace-db/millrace/internal/cli"

func main() { cli.Apply() }
