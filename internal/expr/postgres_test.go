package expr_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/expr"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/sandbox"
)

const (
	decimals = "0|0.00|1|-1|0.1|2.5|-2.5|3|7|9999|10000|0.00012|123456.789|-0.5|NaN|Infinity|-Infinity"
	texts    = "|a|A|a |ab|aB|b|a%|a_b|é|É| a|ß|日本|a\\b|a\nb"
	times    = "2024-02-29|2024-02-29 00:00:00.000001|1999-12-31 23:59:59.5|0001-01-01|0001-12-31 10:00 BC|294276-12-31|infinity|-infinity"
)

var columns = []struct{ name, sqlType, values string }{
	{"s", "smallint", "0|1|-1|2|7|32767|-32768"},
	{"i", "public.amount", "0|1|-1|2|3|-7|100|16777217|2147483647|-2147483648"},
	{"l", "bigint", "0|1|-1|3|9007199254740993|9223372036854775807|-9223372036854775808"},
	{"n", "numeric", decimals + "|12345678901234567890.123456789"},
	{"m", "numeric(12,2)", "0|1|-1|0.1|2.5|19.99|NaN"},
	{"r", "real", decimals + "|-0|1e30|1e-30"},
	{"f", "float8", decimals + "|-0|1e300|1e-300"},
	{"t", "text", texts}, {"v", "varchar(5)", texts}, {"c", "char(3)", texts}, {"ci", "citext", texts}, {"tc", `text COLLATE "C"`, texts},
	{"b", "boolean", "t|f"},
	{"d", "date", times + "|2024-03-01|5874897-12-31|4714-11-24 BC"}, {"ts", "timestamp(6)", times}, {"tz", "timestamptz", times},
	{"u", "uuid", "00000000-0000-0000-0000-000000000000|a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|ffffffff-0000-0000-0000-000000000000"},
	{"e", "public.mood", "sad|ok|happy"},
	{"j", "jsonb", "null|{}"},
}

// grammar has the forms of each sort of expression, leaves first. Sorts in capitals always
// read a column, since the server's planner may skip an error that lies beside a constant.
var grammar = map[string][2]string{
	"N": {"s;i;l;n;m;r;f", "({N} {op} {n});{N} {op} {n};({k} {op} {N});- {N};abs({N});round({N}, 1);round({N}, -2);round({N});" +
		"coalesce({N}, {n});nullif({N}, {n});CASE WHEN {B} THEN {n} ELSE {n} END;length({S});({N})::numeric;CAST({N} AS int);({N})::float8;(d - {D})"},
	"n": {"{N};{k}", ""},
	"k": {"0;1;2;-1;3;0.1;2.5;2.50;-0.5;1e3;1.5e-3;7;10000;2147483647;-2147483648;3000000000;99999999999999999999;'NaN'::numeric;'0.1'::real", ""},
	"S": {"t;v;c;ci;tc", "lower({S});upper({S});({S} || {s});({S} || {N});({S} || {D});({B})::text;e::text;u::text;trim({S});rtrim({S}, 'b ');" +
		`left({S}, 1);right({S}, -1);coalesce({S}, {s});nullif({S}, {s});({S})::text;({S} COLLATE "C");CASE {N} WHEN {n} THEN {s} WHEN 1 THEN {s} END`},
	"s": {"{S};'a';'A';'a ';'';'é';'ab'", ""},
	"D": {"d;ts;tz", "(d + i);(d - 1);({D})::date;({D})::timestamp;coalesce({D}, {d});nullif({D}, {d})"},
	"d": {"{D};'2024-02-29';date '0001-12-31 BC';'infinity';timestamp '2024-02-29T00:00:00.000001';'2024-02-29 05:30+05:30'::timestamptz", ""},
	"B": {"b;j IS NULL;e {cmp} 'ok';u {cmp} 'A0EEBC999C0B4EF8BB6D6BB9BD380A11';b {cmp} 'yes';e IN ('sad', 'happy')",
		"{N} {cmp} {n};{N} {cmp} '1';{S} {cmp} {s};{D} {cmp} {d};{B} AND {B};{B} OR {B};NOT {B};({B});({B}) {cmp} ({B});({B}) IS {not} {test};" +
			"{N} IS {not} NULL;{N} IS {not} DISTINCT FROM {n};{S} IS DISTINCT FROM {s};{N} {not} IN ({n}, {k}, {n});{N} {not} IN (1, NULL);" +
			"{S} {not} IN ({s}, {s});{D} IN ({d}, {d});{N} {not} BETWEEN {n} AND {n};{D} BETWEEN {d} AND {d};" +
			"{S} {not} LIKE {like};{S} {not} ILIKE {like}"},
	"op": {"+;-;*;/;%", ""}, "cmp": {"=;<>;!=;<;<=;>;>=", ""}, "not": {";NOT", ""}, "test": {"TRUE;FALSE;UNKNOWN;NULL", ""},
	"like": {`'a';'a%';'%B';'_';'a_b';'a\%';'É%';'%';'a\\b';'a!_b' ESCAPE '!';'a\b' ESCAPE ''`, ""},
}

var placeholder = regexp.MustCompile(`\{\w+\}`)

func generate(random *rand.Rand, sort string, depth int) string {
	forms := grammar[sort][0]
	if inner := grammar[sort][1]; inner != "" && depth > 0 && random.IntN(5) > 0 {
		forms, depth = inner, depth-1
	}
	choices := strings.Split(forms, ";")
	return placeholder.ReplaceAllStringFunc(choices[random.IntN(len(choices))], func(sort string) string {
		return generate(random, strings.Trim(sort, "{}"), depth)
	})
}

const (
	seed, sampleRows, sampleExpressions = 1, 40, 2500
	failed, isNull                      = "(error)", "(null)"

	// outcomes evaluates an expression on each row by itself, and names its type.
	outcomes = `CREATE FUNCTION outcomes(expression text, OUT type text, OUT results text[]) LANGUAGE plpgsql AS $$
		DECLARE result text; id int;
		BEGIN
			IF EXISTS (SELECT FROM pg_prepared_statements WHERE name = 'one') THEN DEALLOCATE one; END IF;
			EXECUTE format('PREPARE one(int) AS SELECT CASE WHEN v IS NULL THEN ''(null)'' ELSE format(''%%s'', v) END
				FROM (SELECT %s FROM sample WHERE id = $1 OFFSET 0) x(v)', expression);
			EXECUTE format('SELECT pg_typeof((SELECT %s FROM sample LIMIT 0))', expression) INTO type;
			FOR id IN SELECT sample.id FROM sample ORDER BY 1 LOOP
				BEGIN
					EXECUTE format('EXECUTE one(%s)', id) INTO result;
				EXCEPTION WHEN data_exception OR feature_not_supported THEN result := '(error)';
				END;
				results := results || result;
			END LOOP;
		END $$`
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sample fills a table with random rows, and returns its definition and the rows' text by column.
func sample(t *testing.T, url string, conn *pgx.Conn, random *rand.Rand) (*lcr.Table, []map[string][]byte) {
	script := "CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy'); CREATE DOMAIN amount AS int;" +
		outcomes + "; CREATE TABLE sample (id serial"
	for _, column := range columns {
		script += ", " + column.name + " " + column.sqlType
	}
	script += ");"
	for range sampleRows {
		script += "INSERT INTO sample VALUES (DEFAULT"
		for _, column := range columns {
			values := strings.Split(column.values, "|")
			if i := random.IntN(len(values) + 1); i < len(values) {
				script += ", " + session.Literal(values[i])
			} else {
				script += ", NULL"
			}
		}
		script += ");"
	}
	results, err := conn.PgConn().Exec(t.Context(), script+"SELECT * FROM sample ORDER BY id").ReadAll()
	must(t, err)
	var rows []map[string][]byte
	for _, values := range results[len(results)-1].Rows {
		row := map[string][]byte{}
		for i, column := range columns {
			row[column.name] = values[i+1]
		}
		rows = append(rows, row)
	}

	qualified, err := session.Connect(t.Context(), url, session.Qualified)
	must(t, err)
	defer session.Close(qualified)
	tx, err := qualified.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	must(t, err)
	var id lcr.TableID
	must(t, tx.QueryRow(t.Context(), "SELECT 'public.sample'::regclass::int8").Scan(&id))
	tables, err := ddl.Describe(t.Context(), tx, []lcr.TableID{id})
	must(t, err)
	return &tables[0], rows
}

func compile(text string, table *lcr.Table) (*expr.Expr, *expr.Program, error) {
	parsed, err := expr.Parse(text)
	if err != nil {
		return nil, nil, err
	}
	var types []expr.Type
	for _, name := range parsed.Columns() {
		i := slices.IndexFunc(table.Columns, func(c lcr.Column) bool { return c.Name == name })
		types = append(types, expr.TypeOf(table.Columns[i], table.Needs))
	}
	program, err := parsed.Compile(types)
	return parsed, program, err
}

func evaluate(program *expr.Program, row expr.Row) string {
	switch text, err := program.Text(row); {
	case err != nil:
		return failed
	case text == nil:
		return isNull
	default:
		return string(text)
	}
}

func TestAgreesWithPostgres(t *testing.T) {
	for _, major := range []int{15, 18} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			server, err := sandbox.StartPostgres(t.Context(), sandbox.PostgresOptions{Major: major})
			must(t, err)
			defer server.Close()
			admin, err := session.Connect(t.Context(), server.URL("postgres"))
			must(t, err)
			defer session.Close(admin)
			_, err = admin.Exec(t.Context(), "CREATE DATABASE sample TEMPLATE template0 ENCODING UTF8 LOCALE 'C.UTF-8'")
			must(t, err)
			conn, err := session.Connect(t.Context(), server.URL("sample"), session.Settings{"plan_cache_mode": "force_generic_plan"})
			must(t, err)
			defer session.Close(conn)
			random := rand.New(rand.NewPCG(seed, uint64(major)))
			table, rows := sample(t, server.URL("sample"), conn, random)

			accepted := 0
			for i := range sampleExpressions {
				text := generate(random, []string{"B", "N", "B", "S", "B", "N", "D"}[i%7], 1+i%3)
				if parsed, program, err := compile(text, table); err == nil {
					accepted++
					requireAgreement(t, conn, text, parsed, program, rows)
				}
			}
			if t.Logf("%d of %d expressions accepted", accepted, sampleExpressions); accepted < sampleExpressions*3/4 {
				t.Error("too many were refused")
			}
		})
	}
}

func requireAgreement(t *testing.T, conn *pgx.Conn, text string, parsed *expr.Expr, program *expr.Program, rows []map[string][]byte) {
	var wantType string
	var want []string
	if err := conn.QueryRow(t.Context(), "SELECT * FROM outcomes($1)", text).Scan(&wantType, &want); err != nil {
		t.Errorf("%s is accepted, but the server says: %v", text, err)
		return
	}
	// Versions differ on when a varchar becomes text.
	plain := strings.NewReplacer("public.", "", "bpchar", "character", "character varying", "text", "amount", "integer").Replace
	if got := program.Type(); plain(got) != plain(wantType) {
		t.Errorf("%s has the type %s, want %s", text, got, wantType)
	}
	for i, values := range rows {
		var row expr.Row
		for _, name := range parsed.Columns() {
			row = append(row, values[name])
		}
		if got := evaluate(program, row); got != want[i] && !sameFloat(wantType, got, want[i]) {
			t.Errorf("%s with %v = %q gives %q, want %q", text, parsed.Columns(), row, got, want[i])
			return
		}
	}
}

// sameFloat allows other digits for the same number.
func sameFloat(sqlType, a, b string) bool {
	bits := map[string]int{"real": 32, "double precision": 64}[sqlType]
	x, errA := strconv.ParseFloat(a, bits)
	y, errB := strconv.ParseFloat(b, bits)
	return bits > 0 && errA == nil && errB == nil && math.Float64bits(x) == math.Float64bits(y)
}
