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

// Heirs lists the tables that inherit from another and are not partitions.
func Heirs(ctx context.Context, conn *pgx.Conn) (heirs map[lcr.TableID]bool, err error) {
	const query = "SELECT inhrelid::int8 FROM pg_catalog.pg_inherits JOIN pg_catalog.pg_class c ON c.oid = inhrelid WHERE NOT relispartition"
	var id lcr.TableID
	heirs = map[lcr.TableID]bool{}
	return heirs, eachRow(ctx, conn, query, nil, []any{&id}, func() { heirs[id] = true })
}
