package ddl

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

// run executes statements in one round trip.
func run(ctx context.Context, conn *pgx.Conn, statements ...string) error {
	if len(statements) == 0 {
		return nil
	}
	return conn.PgConn().Exec(ctx, strings.Join(statements, ";\n")).Close()
}

// attempt is run under a savepoint. After a refusal that trying again cannot
// mend, the transaction is as it was; after err it is lost.
func attempt(ctx context.Context, conn *pgx.Conn, statements ...string) (refusal, err error) {
	const savepoint = "SAVEPOINT millrace_ddl"
	err = run(ctx, conn, savepoint, strings.Join(statements, ";\n"), "RELEASE "+savepoint)
	if !isRefusal(err) {
		return nil, err
	}
	return err, run(ctx, conn, "ROLLBACK TO "+savepoint, "RELEASE "+savepoint)
}

func isRefusal(err error) bool { return session.State(err) != "" && retry.IsFinal(err) }
