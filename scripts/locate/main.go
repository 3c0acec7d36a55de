// Locate tells scripts/install what the sandbox package finds, so that the two cannot disagree.
//
//	locate cache | java | postgres | postgres-MAJOR
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/millrace-db/millrace/internal/sandbox"
)

func main() {
	path, err := locate(strings.Join(os.Args[1:], " "))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(path)
}

func locate(what string) (string, error) {
	switch what {
	case "cache":
		return sandbox.CacheDir(), nil
	case "java":
		return sandbox.FindJava()
	case "postgres":
		return sandbox.FindPostgres(0)
	}
	var major int
	if _, err := fmt.Sscanf(what, "postgres-%d", &major); err != nil {
		return "", errors.New("usage: locate cache | java | postgres | postgres-MAJOR")
	}
	return sandbox.FindPostgres(major)
}
