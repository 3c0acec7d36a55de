package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-db/millrace/internal/sandbox"
)

// patience only turns a hang into a failure: nothing should come near it.
const patience = 90 * time.Second

var majors = sandbox.Majors

// What every test shares.
var (
	programsDir string
	kafka       *sandbox.Kafka
	servers     = make([]server, len(majors))
)

type server struct {
	*sandbox.Postgres
	major int
}

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them fit than there are cores. The command line overrides this.
	_ = flag.Set("test.parallel", "4")
	flag.Parse()
	if err := runWithServers(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runWithServers(m *testing.M) (err error) {
	// Not under the test's own directory, whose path is too long for the embedded broker's socket.
	if programsDir, err = os.MkdirTemp("/tmp", "e2e"); err != nil {
		return err
	}
	defer os.RemoveAll(programsDir)
	if err := os.Setenv("MILLRACE_BUFFER_DIR", programsDir); err != nil {
		return err
	}
	defer closeServers()
	ctx := context.Background()
	var starting errgroup.Group
	starting.Go(func() error { return sandbox.BuildPrograms(ctx, programsDir) })
	starting.Go(func() (err error) {
		kafka, err = sandbox.StartKafka(ctx, sandbox.KafkaOptions{})
		return err
	})
	for i, major := range majors {
		starting.Go(func() (err error) {
			servers[i], err = startServer(ctx, major)
			return err
		})
	}
	if err := starting.Wait(); err != nil {
		return err
	}
	m.Run()
	return nil
}

func closeServers() {
	if kafka != nil {
		kafka.Close()
	}
	for _, s := range servers {
		if s.Postgres != nil {
			s.Close()
		}
	}
}

func startServer(ctx context.Context, major int) (server, error) {
	postgres, err := sandbox.StartPostgres(ctx, sandbox.PostgresOptions{Major: major})
	return server{postgres, major}, err
}

// private starts a server of the same version for one test.
func (s server) private(t *testing.T) server {
	t.Helper()
	own, err := startServer(t.Context(), s.major)
	must(t, err)
	t.Cleanup(own.Close)
	return own
}

// eachVersion runs test on the shared servers that sandbox.Versions chooses, beside the other tests.
func eachVersion(t *testing.T, test func(*testing.T, server)) {
	onServers(t, sandbox.Versions(t, servers), test)
}

func onServers(t *testing.T, chosen []server, test func(*testing.T, server)) {
	t.Parallel()
	for _, s := range chosen {
		t.Run(fmt.Sprint("pg", s.major), func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

var names atomic.Int64

func uniqueName(prefix string) string { return fmt.Sprint(prefix, "_", names.Add(1)) }
