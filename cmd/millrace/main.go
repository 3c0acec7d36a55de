// Millrace has the operator's commands, and runs a whole pipeline in one process.
package main

import "github.com/millrace-db/millrace/internal/cli"

func main() { cli.ByName() }
