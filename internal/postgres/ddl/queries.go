package ddl

import (
	"context"
	"embed"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
)

//go:embed queries/*.sql
var queryFiles embed.FS

var (
	includeMark = regexp.MustCompile(`/\*\w+\*/`)

	existingQuery = query("existing")
	linksQuery    = query("links")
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
