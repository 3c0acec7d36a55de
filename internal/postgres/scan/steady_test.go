package scan

import (
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/compare"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
	"github.com/millrace-db/millrace/internal/sandbox"
)

func TestASteadyTableIsReadAheadOfAMigration(t *testing.T) {
	ctx := t.Context()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server, err := sandbox.StartPostgres(ctx, sandbox.PostgresOptions{Major: 15})
	must(err)
	defer server.Close()
	var exporter, migrator *pgx.Conn
	for _, conn := range []**pgx.Conn{&exporter, &migrator} {
		*conn, err = session.Connect(ctx, server.URL("postgres"))
		must(err)
		defer session.Close(*conn)
	}
	_, err = exporter.Exec(ctx, "CREATE TABLE t AS SELECT generate_series(1, 3) n; COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ")
	must(err)
	var exported string
	must(exporter.QueryRow(ctx, "SELECT pg_export_snapshot()").Scan(&exported))
	snapshot, name := New(server.URL("postgres"), exported), lcr.Name{Schema: "public", Table: "t"}
	defer snapshot.Close()
	must(snapshot.Steady(ctx, []lcr.Name{{Schema: "public", Table: "gone"}, name}, time.Hour))

	truncated := make(chan error, 1)
	go func() { _, err := migrator.Exec(ctx, "TRUNCATE t"); truncated <- err }()
	must(retry.Until(ctx, time.Millisecond, func() (waits bool, err error) {
		err = exporter.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)").Scan(&waits)
		return waits, err
	}))
	table, err := snapshot.Open(ctx, name)
	must(err)
	digest := compare.Digest{Columns: []string{"n"}, Buckets: 1}
	if sums, err := table.Sum(ctx, 0, digest); err != nil || sums[0].Rows != 3 {
		t.Fatalf("got %v and %v, want 3 rows", sums, err)
	}

	snapshot.steady.end()
	must(<-truncated)
	if _, err := table.Sum(ctx, 0, digest); !errors.Is(err, compare.ErrChanged) {
		t.Fatalf("a truncated table gave %v", err)
	}
}
