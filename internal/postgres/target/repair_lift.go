package target

import (
	"context"

	"github.com/jackc/pgerrcode"

	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// writeLifting is write, for rows that may be older than a NOT VALID check. Lifting one keeps
// the table's readers out until the commit, so that is done only once a row has been refused.
func (c *correction) writeLifting(ctx context.Context) error {
	if _, err := c.conn.Exec(ctx, "SAVEPOINT unlifted"); err != nil {
		return err
	}
	refusal := c.write(ctx)
	if state := session.State(refusal); state != pgerrcode.CheckViolation && state != pgerrcode.NotNullViolation {
		return refusal
	}
	if _, err := c.conn.Exec(ctx, "ROLLBACK TO unlifted; SET LOCAL lock_timeout = 250"); err != nil {
		return err
	}
	var table ddl.OID
	if err := c.conn.QueryRow(ctx, "SELECT $1::text::regclass::int8", c.shape.name).Scan(&table); err != nil {
		return err
	}
	return ddl.PastUnproven(ctx, c.conn, table, func() error { return c.write(ctx) })
}
