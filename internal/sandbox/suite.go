package sandbox

import (
	"context"
	"fmt"
	"os"
)

// Majors are the versions of PostgreSQL that are tested.
var Majors = []int{15, 18}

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
