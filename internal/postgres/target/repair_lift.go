package target

import (
	"cmp"
	"context"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/postgres/session"
)

// unvalidated gives the statements that drop and restore each of a table's own checks that old rows may break.
const unvalidated = `
	SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', $1::text, conname),
		format('ALTER TABLE %1$s ADD CONSTRAINT %2$I %3$s; COMMENT ON CONSTRAINT %2$I ON %1$s IS %4$L',
			$1::text, conname, pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint'))
	FROM pg_constraint WHERE conrelid = $1::text::regclass AND contype IN ('c', 'n') AND NOT convalidated AND coninhcount = 0`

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
	var drop, add string
	var drops, adds []string
	rows, _ := c.conn.Query(ctx, unvalidated, c.shape.name)
	_, err := pgx.ForEachRow(rows, []any{&drop, &add}, func() error { drops, adds = append(drops, drop), append(adds, add); return nil })
	if err != nil || drops == nil {
		return cmp.Or(err, refusal)
	}
	if _, err = c.conn.Exec(ctx, strings.Join(drops, ";")); err == nil {
		err = c.write(ctx)
	}
	if err == nil {
		_, err = c.conn.Exec(ctx, strings.Join(adds, ";"))
	}
	return err
}
