package config

import (
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
)

func TestHandling(t *testing.T) {
	route := mustLoad(t, strings.Replace(sample, "old_rows: key}", `old_rows: key, compare_old: false}
      - {table: "*.*", error_handler: ops.any, apply_handler: ops.write}
      - {table: public.orders, error_handler: 'ops."Orders"'}
    compare_old: true`, 1)).Routes[0]
	for table, want := range map[string]Handling{
		"big": {false, "ops.write", "ops.any"}, "orders": {true, "ops.write", `ops."Orders"`},
	} {
		if got := route.Handling(lcr.Listing{Name: lcr.Name{Schema: "public", Table: table}}); got != want {
			t.Errorf("%s: got %v, want %v", table, got, want)
		}
	}
}

func TestLevelsAreTablePatterns(t *testing.T) {
	const tables = `tables: ["public.*", "!public.tmp_*"]`
	sugared := mustLoad(t, strings.Replace(sample, tables, "tables: a.b\n    schemas: [hr, '!tmp_*']\n    tablespaces: [fast, '!archive*']", 1))
	plain := mustLoad(t, strings.Replace(sample, tables, `tables: [a.b, hr.*, "!tmp_*.*", "tablespace:fast", "!tablespace:archive*"]`, 1))
	if got, want := sugared.Routes[0].Tables.String(), plain.Routes[0].Tables.String(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
