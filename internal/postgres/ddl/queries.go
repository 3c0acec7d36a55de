package ddl

import (
	"context"
	"embed"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
)

//go:embed queries/*.sql
var queryFiles embed.FS

var (
	includeMark = regexp.MustCompile(`/\*\w+\*/`)

	relationsQuery    = query("relations")
	columnsQuery      = query("columns")
	constraintsQuery  = query("constraints")
	indexesQuery      = query("indexes")
	candidatesQuery   = query("candidates")
	dependenciesQuery = query("dependencies")
	objectsQuery      = query("objects")
	existingQuery     = query("existing")
	linksQuery        = query("links")
)

// query returns a file of queries/, with each /*other*/ in it replaced by that file.
func query(name string) string {
	text, err := queryFiles.ReadFile("queries/" + name + ".sql")
	if err != nil {
		panic(err)
	}
	return includeMark.ReplaceAllStringFunc(string(text), func(mark string) string {
		return query(strings.Trim(mark, "/*"))
	})
}

// eachRow runs a query and calls visit after scanning each row into fields.
func eachRow(ctx context.Context, conn *pgx.Conn, sql string, args, fields []any, visit func()) error {
	rows, err := conn.Query(ctx, sql, args...)
	if err != nil {
		return err
	}
	_, err = pgx.ForEachRow(rows, fields, func() error {
		visit()
		return nil
	})
	return err
}

// byTable runs a query whose rows are a table's id and a T in JSON.
func byTable[T any](ctx context.Context, conn *pgx.Conn, sql string, ids []lcr.TableID) (map[lcr.TableID][]T, error) {
	oids := make([]uint32, len(ids))
	for i, id := range ids {
		oids[i] = uint32(id)
	}
	var (
		oid        uint32
		item, zero T
	)
	found := map[lcr.TableID][]T{}
	err := eachRow(ctx, conn, sql, []any{oids}, []any{&oid, &item}, func() {
		found[lcr.TableID(oid)] = append(found[lcr.TableID(oid)], item)
		item = zero
	})
	return found, err
}
