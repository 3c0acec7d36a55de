package sandbox

import (
	"slices"
	"testing"
)

func TestDiff(t *testing.T) {
	sources, targets := startPostgres(t, PostgresOptions{Major: 15}), startPostgres(t, PostgresOptions{
		Major:    18,
		Settings: map[string]string{"DateStyle": "German", "timezone": "Asia/Tokyo", "extra_float_digits": "-5", "bytea_output": "escape"},
	})
	for _, c := range []struct {
		name, both, source, target string
		want                       []string
	}{
		{
			name: "settings, order and bookkeeping do not matter",
			both: `CREATE TABLE "Odd.name" AS SELECT timestamptz '2024-01-02 03:04+00' AS "at", 1/3::float8 AS f, 'x'::bytea AS b;
				CREATE TABLE no_columns ()`,
			source: "CREATE TABLE t (a int, b text); INSERT INTO t VALUES (1, 'x'), (2, 'y')",
			target: `CREATE TABLE t (b text, a int); INSERT INTO t VALUES ('y', 2), ('x', 1);
				CREATE SCHEMA millrace; CREATE TABLE millrace.checkpoint ()`,
		},
		{
			name:   "duplicates count",
			source: "CREATE TABLE t AS VALUES (1), (1), (1), (2)",
			target: "CREATE TABLE t AS VALUES (1), (2), (2), (2)",
			want: []string{
				"public.t: rows differ (4 in the source, 4 in the target)",
				"public.t: 3 in the source, 1 in the target: (1)",
				"public.t: 1 in the source, 3 in the target: (2)",
			},
		},
		{
			name:   "null is not empty",
			source: "CREATE TABLE t AS SELECT NULL::text",
			target: "CREATE TABLE t AS SELECT ''::text",
			want: []string{
				"public.t: rows differ (1 in the source, 1 in the target)",
				`public.t: 0 in the source, 1 in the target: ("")`,
				"public.t: 1 in the source, 0 in the target: ()",
			},
		},
		{
			name:   "an heir's rows are its own",
			both:   "CREATE TABLE parent (n int); CREATE TABLE heir () INHERITS (parent)",
			source: "INSERT INTO heir VALUES (1)",
			want:   []string{"public.heir: rows differ (1 in the source, 0 in the target)", "public.heir: 1 in the source, 0 in the target: (1)"},
		},
		{
			name:   "one value in a large table",
			both:   "CREATE TABLE t AS SELECT generate_series(1, 100001) AS n",
			target: "UPDATE t SET n = 0 WHERE n = 500",
			want:   []string{"public.t: rows differ (100001 in the source, 100001 in the target)"},
		},
		{
			name:   "tables and columns",
			source: "CREATE TABLE a (); CREATE TABLE c (x int)",
			target: "CREATE TABLE b (); CREATE TABLE c (y int)",
			want: []string{
				"public.a: missing from the target",
				"public.b: missing from the source",
				"public.c: columns are (x) in the source and (y) in the target",
			},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			create := func(server *Postgres, sql string) string {
				url, err := server.CreateDatabase(t.Context(), c.name)
				must(t, err)
				query(t, url, c.both+";"+sql)
				return url
			}
			got, err := Diff(t.Context(), create(sources, c.source), create(targets, c.target))
			must(t, err)
			if !slices.Equal(got, c.want) {
				t.Errorf("got  %q\nwant %q", got, c.want)
			}
		})
	}
}
