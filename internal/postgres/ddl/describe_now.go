package ddl

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// DescribeNow is Describe in a transaction of its own.
func DescribeNow(ctx context.Context, conn *pgx.Conn, ids []lcr.TableID) (tables []lcr.Table, err error) {
	err = pgx.BeginTxFunc(ctx, conn, session.OneSnapshot, func(tx pgx.Tx) error {
		tables, err = Describe(ctx, tx, ids)
		return err
	})
	return tables, err
}
