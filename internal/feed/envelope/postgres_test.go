package envelope

import (
	"fmt"
	"math/big"
	"regexp"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/sandbox"
)

// anySize is a random number of either sign, whose size is spread evenly between two powers of ten.
func anySize(lowest, highest int) string {
	return fmt.Sprintf("(sign(random() - 0.5) * 10 ^ (%d + %d * random()))", lowest, highest-lowest)
}

var (
	anyTimestamp = "'2000-01-01'::timestamp + make_interval(days => greatest(-2400000, " + anySize(0, 8) + ")::int, secs => random() * 86400)"
	anyText      = `(SELECT string_agg(substr(E' ,"\\{}\n\tNULLé𝄞', (random() * 14)::int, 4), '') FROM generate_series(0, g % 4))`
	edges        = []string{"infinity", "-infinity", "0001-01-01", "0001-12-31 23:59:59 BC", "9999-12-31 23:59:59.999", "10000-01-01", "294276-12-31 23:59:59", "4713-01-01 BC"}
)

// generators make values of each type. A meaning is what goavro must find wherever exact does not step in.
var generators = []struct {
	sqlType, random, meaning string
	edges                    []string
}{
	{"smallint", anySize(0, 4), "v", []string{"32767"}},
	{"bigint", anySize(0, 18), "v", []string{"-9223372036854775808"}},
	{"real", anySize(-44, 38), "", []string{"NaN", "Infinity", "-0", "0", "0.0001", "1e6", "100000"}},
	{"real", anySize(5, 12), "", nil},
	{"double precision", anySize(-300, 300), "", []string{"NaN", "-Infinity", "5e-324", "1e23", "1e15", "0.0001"}},
	{"double precision", anySize(13, 25), "", nil},
	{"numeric(38,10)", anySize(-11, 27) + "::numeric * 1.234567890123456789012345", "trim_scale(v)", []string{"NaN", "0", "-0.0000000128", "1844674407.3709551616"}},
	{"numeric(9,-3)", anySize(0, 11), "v", []string{"NaN"}},
	{"numeric", anySize(-90, 90) + "::numeric + " + anySize(-9, 9) + "::numeric", "", []string{"NaN", "Infinity", "0.000", "1.0", "1.00"}},
	{"money", anySize(-2, 16) + "::numeric", "trim_scale(v::numeric)", []string{"-92233720368547758.08", "0"}},
	{"date", anyTimestamp, "trunc(extract(epoch FROM v) * 1000000)", append([]string{"5874897-12-31"}, edges...)},
	{"timestamp", anyTimestamp, "trunc(extract(epoch FROM v) * 1000000)", append([]string{"294247-01-10 04:00:25.2"}, edges...)},
	{"timestamp(3)", anyTimestamp, "trunc(extract(epoch FROM v) * 1000)", edges},
	{"timestamptz", anyTimestamp, `to_char(v, 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')`, edges},
	{"timestamptz(0)", anyTimestamp, `to_char(v, 'YYYY-MM-DD"T"HH24:MI:SS"Z"')`, nil},
	{"time", anyTimestamp, "trunc(extract(epoch FROM v) * 1000000)", []string{"24:00", "23:59:59.999999", "00:00"}},
	{"time(2)", anyTimestamp, "trunc(extract(epoch FROM v) * 1000000)", []string{"24:00"}},
	{"timetz", "(" + anyTimestamp + ")::time::timetz AT TIME ZONE make_interval(mins => g % 3 * -101)", "", []string{"24:00+00", "12:00+01", "11:00+00"}},
	{"interval", "make_interval(secs => " + anySize(-6, 12) + ")", "trunc(extract(epoch FROM v) * 1000000)", []string{"0", "1 day", "24 hours", "-178000000 years"}},
	{"interval", "make_interval(0, g % 30 - 15, 0, g % 7 - 3, secs => " + anySize(-6, 6) + ")", "trunc(extract(epoch FROM v) * 1000000)", nil},
	{"bytea", "substr(sha256(random()::text::bytea), g % 40)", "encode(v, 'hex')", nil},
	{"bit(13)", "(random() * 8191)::int", "", nil},
	{"bit varying", "substring((random() * 1e9)::int::bit(30) FOR g % 31)", "", nil},
	{"point[]", "ARRAY[point(" + anySize(-30, 30) + ", 0)]", "", nil},
	{"public.hstore", "public.hstore(ARRAY[" + anyText + ", " + anyText + ", 'k', NULL])", "", []string{""}},
	{"text", anyText, "v", nil},
	{"text[]", "ARRAY[" + anyText + ", NULL, " + anyText + "]", "", nil},
	{"bytea[]", "ARRAY[convert_to(" + anyText + ", 'UTF8')]", "", nil},
	{"timestamptz[]", "ARRAY[" + anyTimestamp + ", " + anyTimestamp + "]", "", nil},
	{"money[]", "ARRAY[" + anySize(-2, 9) + "::numeric, NULL]", "", nil},
}

var needsExact = regexp.MustCompile(`NaN|nfinity| BC|\b\d{5,}-|^24:|^0[01]+$|year|mon|day|[-+]0[1-9](:\d\d)?$`)

// meaningOf prints what goavro has decoded.
func meaningOf(native any) string {
	switch native := native.(type) {
	case *big.Rat:
		digits, _ := native.FloatPrec()
		return native.FloatString(digits)
	case time.Time:
		return fmt.Sprint(native.UnixMicro())
	case time.Duration:
		return fmt.Sprint(native.Microseconds())
	case []byte:
		return fmt.Sprintf("%x", native)
	}
	return fmt.Sprint(native)
}

func TestRandomValuesOfPostgreSQL(t *testing.T) {
	server, err := sandbox.StartPostgres(t.Context(), sandbox.PostgresOptions{})
	must(t, err)
	defer server.Close()
	conn, err := session.Connect(t.Context(), server.URL("postgres"))
	must(t, err)
	defer session.Close(conn)
	_, err = conn.Exec(t.Context(), "CREATE EXTENSION hstore SCHEMA public; SELECT setseed(0.7)")
	must(t, err)

	for _, g := range generators {
		t.Run(g.sqlType, func(t *testing.T) {
			meaning := "''"
			if g.meaning != "" {
				meaning = "CASE WHEN v::text !~ 'infinity' THEN (" + g.meaning + ")::text ELSE '' END"
			}
			rows, _ := conn.Query(t.Context(), fmt.Sprintf(`WITH random AS MATERIALIZED (
					SELECT (%s)::%s v FROM generate_series(1, 300) g UNION ALL SELECT unnest($1::text[])::%[2]s)
				SELECT format('%%s', v), %s FROM random`, g.random, g.sqlType, meaning), g.edges)
			values, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct{ Text, Meaning string }])
			must(t, err)
			for _, format := range formats {
				v, owners := editionOf(t, tableOf("v", g.sqlType), format), map[string]string{}
				for _, value := range values {
					event := eventOf(Read, nil, rowOf(value.Text))
					record := v.encode(event)
					v.requireEvent(record, event)

					key := string(v.encodeKey(event.After))
					if owner, taken := owners[key]; taken && owner != value.Text {
						t.Fatalf("%s and %s have the same key in %s", owner, value.Text, format)
					}
					owners[key] = value.Text

					parsed := v.parse(v.valueOracle, record)
					if exact, _ := parsed["exact"].(object)["after.v"].(string); format == Avro && exact != "" && !needsExact.MatchString(exact) {
						t.Fatalf("%s has no typed value", exact)
					}
					if format == Avro && value.Meaning != "" && len(parsed["exact"].(object)) == 0 {
						if got := meaningOf(unwrap(unwrap(parsed["after"]).(object)["v"])); got != value.Meaning {
							t.Fatalf("goavro reads %s as %s, want %s", value.Text, got, value.Meaning)
						}
					}
				}
			}
		})
	}
}
