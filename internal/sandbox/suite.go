package sandbox

import (
	"context"
	"fmt"
	"os"

	"github.com/zeebo/xxh3"
)

// Majors are the versions of PostgreSQL that are tested.
var Majors = []int{15, 18}

// Versions returns the versions, or pairs of them, that a test is to run on. That is one, chosen by the test's
// name, so that the suite covers them all in half the time. With MILLRACE_TEST_VERSIONS=all it is every one.
func Versions[T any](test interface{ Name() string }, all []T) []T {
	if os.Getenv("MILLRACE_TEST_VERSIONS") == "all" {
		return all
	}
	chosen := xxh3.HashString(test.Name()) % uint64(len(all))
	return all[chosen : chosen+1]
}

// RunWithServers is the body of a TestMain. It fills servers with one of each of Majors for as long as the tests run.
func RunWithServers(tests interface{ Run() int }, servers map[int]*Postgres) (exitCode int) {
	for _, major := range Majors {
		server, err := StartPostgres(context.Background(), PostgresOptions{Major: major})
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		defer server.Close()
		servers[major] = server
	}
	return tests.Run()
}
