package source

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/snapshot"
)

// undefinedStates say that a table, its schema or a column has gone since the snapshot.
var undefinedStates = []string{pgerrcode.UndefinedTable, pgerrcode.InvalidSchemaName, pgerrcode.UndefinedColumn}

// reader copies each part in a transaction of its own, so that a migration never waits for a whole load.
type reader struct {
	conn     *pgconn.PgConn
	snapshot string
}

func (v *view) NewReader(ctx context.Context) (snapshot.Reader, error) {
	conn, err := v.source.connectRaw(ctx, dialSocket, session.Qualified, session.Settings{"max_parallel_workers_per_gather": "0"})
	return &reader{conn: conn, snapshot: v.snapshot}, err
}

func (r *reader) Close() { session.Close(r.conn) }

func (r *reader) Copy(ctx context.Context, part snapshot.Part, rows io.Writer) error {
	err := r.lock(ctx, part)
	if err == nil {
		_, err = r.conn.CopyTo(ctx, rows, copyStatement(part))
	}
	if slices.Contains(undefinedStates, session.State(err)) {
		err = snapshot.ErrChanged
	}
	if endErr := r.conn.Exec(ctx, "ROLLBACK").Close(); err == nil {
		err = endErr
	}
	return err
}

// lock begins the part's transaction.
func (r *reader) lock(ctx context.Context, part snapshot.Part) error {
	if err := r.conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT "+session.Literal(r.snapshot)).Close(); err != nil {
		return lostSnapshot(err)
	}
	results, err := r.conn.Exec(ctx, session.LockAsSeen(part.Table.Name, part.Table.ID, "ACCESS SHARE")).ReadAll()
	if err == nil && results[len(results)-1].CommandTag.RowsAffected() != 1 {
		return snapshot.ErrChanged
	}
	return err
}

func copyStatement(part snapshot.Part) string {
	return fmt.Sprintf("COPY (SELECT %s FROM ONLY %s WHERE %s) TO STDOUT",
		session.Columns(part.Table.Written()), session.Table(part.Table.Name), session.InPages(part.From, part.To, part.Last))
}
