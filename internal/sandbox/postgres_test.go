package sandbox

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startPostgres(t *testing.T, options PostgresOptions) *Postgres {
	t.Helper()
	server, err := StartPostgres(t.Context(), options)
	must(t, err)
	t.Cleanup(server.Close)
	return server
}

// query runs the statements and returns the first value of the last one, if it has any.
func query(t *testing.T, url, sql string) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
	must(t, err)
	if rows := results[len(results)-1].Rows; len(rows) > 0 {
		return string(rows[0][0])
	}
	return ""
}

func TestPostgresSurvivesRestarts(t *testing.T) {
	for _, major := range []int{15, 18} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			server := startPostgres(t, PostgresOptions{Major: major, Settings: map[string]string{"cluster_name": "it's here"}})
			url, err := server.CreateDatabase(t.Context(), "My shop")
			must(t, err)
			got := query(t, url, `CREATE EXTENSION hstore; CREATE TABLE t AS SELECT 7 AS n;
				SELECT concat_ws(' ', current_setting('server_version_num')::int / 10000,
					current_setting('wal_level'), current_setting('server_encoding'), current_setting('cluster_name'))`)
			if want := fmt.Sprint(major, " logical UTF8 it's here"); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
			if _, err := pgx.Connect(t.Context(), server.URLAs(superuser, "wrong", "postgres")); err == nil {
				t.Error("a wrong password was accepted")
			}

			for name, stop := range map[string]func() error{"crash": server.Crash, "shutdown": server.Shutdown} {
				must(t, stop())
				must(t, server.Start(t.Context()))
				if got := query(t, url, "TABLE t"); got != "7" {
					t.Errorf("after %s the table holds %q", name, got)
				}
				if recovered := strings.Contains(server.Log(), "automatic recovery"); recovered != (name == "crash") {
					t.Errorf("after %s the log says:\n%s", name, server.Log())
				}
			}

			server.Close()
			if _, err := os.Stat(server.DataDir()); !os.IsNotExist(err) {
				t.Errorf("the data is left after Close: %v", err)
			}
		})
	}
}

func TestPostgresSaysWhyItCannotStart(t *testing.T) {
	for want, options := range map[string]PostgresOptions{
		"MILLRACE_PG99_BIN": {Major: 99},
		"no_such_setting":   {Settings: map[string]string{"no_such_setting": "1"}},
	} {
		if _, err := StartPostgres(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that names %s", err, want)
		}
	}
}
