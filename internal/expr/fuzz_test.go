package expr_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/millrace-db/millrace/internal/expr"
	"github.com/millrace-db/millrace/internal/lcr"
)

// FuzzExpression parses, compiles and evaluates any text on any value.
func FuzzExpression(f *testing.F) {
	columns := append(slices.Clone(table.Columns), lcr.Column{Name: "n", Type: "numeric"}, lcr.Column{Name: "x", Type: "double precision"},
		lcr.Column{Name: "z", Type: "timestamp with time zone"}, lcr.Column{Name: "u", Type: "uuid"}, lcr.Column{Name: "b", Type: "boolean"})
	for _, seed := range [][2]string{
		{"i + 1 > 2 AND t LIKE 'a%'", "1"}, {"CASE e WHEN 'ok' THEN d + 1 END", "2024-02-29"}, {"nullif(j, NULL) IS NULL", "{}"},
		{"round(n, i)::text || t", "12"}, {"n * n / 3 % 7 BETWEEN -1e5 AND x", "-0.50"}, {"n IS DISTINCT FROM 'NaN'", "Infinity"},
		{"z::date >= date '2024-01-01' OR NOT b", "2024-01-01 10:00:00.5+00"}, {`lower("t") COLLATE "C" NOT IN ('a', '') -- why`, "É"},
		{"t ILIKE '_!%%' ESCAPE '!'", "a%b"}, {"coalesce(CAST(x AS bigint), -9223372036854775808) - 1", "1e308"},
		{"u <> '00000000-0000-0000-0000-000000000000'", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if parsed, err := expr.Parse(text); err == nil {
			var types []expr.Type
			var row expr.Row
			for _, name := range parsed.Columns() {
				column := columns[max(slices.IndexFunc(columns, func(c lcr.Column) bool { return c.Name == name }), 0)]
				types, row = append(types, expr.TypeOf(column, table.Needs)), append(row, []byte(value))
			}
			if program, err := parsed.Compile(types); err == nil {
				evaluate(program, row)
			}
			if program, err := parsed.Condition(types); err == nil {
				_, _ = program.Holds(row)
			}
		}
		const overhead, perByte = 32 << 20, 1 << 20 // A numeric may have 131,072 digits.
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > uint64(overhead+perByte*(len(text)+len(value))) {
			t.Fatalf("it took %d bytes", after.TotalAlloc-before.TotalAlloc)
		}
	})
}
