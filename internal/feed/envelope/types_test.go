package envelope

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// sample is a value as Debezium's JSON has it.
type sample struct {
	sqlType, text, name, json string
	inExact                   bool
}

var samples = []sample{
	{"boolean", "t", "", `true`, false},
	{"smallint", "-32768", "", `-32768`, false},
	{"bigint", "9223372036854775807", "", `9223372036854775807`, false},
	{"real", "0.1", "", `0.1`, false},
	{"real", "3.3554448e+07", "", `3.355445e+07`, false},
	{"double precision", "-0", "", `-0.0`, false},
	{"double precision", "9.999999999999999e+22", "", `1e+23`, false},
	{"double precision", "NaN", "", `null`, true},
	{"double precision", "-Infinity", "", `null`, true},
	{"numeric(12,2)", "1.28", "Decimal", `"AIA="`, false},
	{"numeric(12,2)", "-1.28", "Decimal", `"gA=="`, false},
	{"numeric(12,2)", "0.00", "Decimal", `"AA=="`, false},
	{"numeric(12,2)", "NaN", "Decimal", `null`, true},
	{"numeric(5,-2)", "1234600", "Decimal", `"Etao"`, false},
	{"numeric(2,5)", "0.00099", "Decimal", `"Yw=="`, false},
	{"numeric(78,0)", "12", "", `"12"`, false},
	{"numeric", "1.500", "VariableScaleDecimal", `{"scale":3,"value":"Bdw="}`, false},
	{"numeric", "Infinity", "VariableScaleDecimal", `null`, true},
	{"public.price", "0.01", "Decimal", `"AQ=="`, false},
	{"money", "-$1,234.56", "Decimal", `"/h3A"`, false},
	{"text", "a\"\\\n\x01é", "", `"a\"\\\n\u0001é"`, false},
	{"text", "", "", `""`, false},
	{"bytea", `\x00ff`, "", `"AP8="`, false},
	{"bit(1)", "1", "", `true`, false},
	{"bit(10)", "1000000011", "Bits", `"AwI="`, false},
	{"bit varying(12)", "101", "Bits", `"BQ=="`, false},
	{"bit varying", "001", "Bits", `"AQ=="`, true},
	{"point", "(1.5,2)", "Point", `{"x":1.5,"y":2.0,"wkb":"AQEAAAAAAAAAAAD4PwAAAAAAAABA","srid":null}`, false},
	{"point", "(0,NaN)", "Point", `null`, true},
	{"public.hstore", `"a"=>"1", "b c"=>NULL`, "Json", `"{\"a\":\"1\",\"b c\":null}"`, false},
	{"timestamp(0) with time zone", "2018-06-20 15:13:10+00", "ZonedTimestamp", `"2018-06-20T15:13:10Z"`, false},
	{"uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "Uuid", `"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`, false},
	{"jsonb", `{"a": 1}`, "Json", `"{\"a\": 1}"`, false},
	{"public.mood", "sad", "Enum", `"sad"`, false},
	{"int4range", "[1,3)", "", `"[1,3)"`, false},
	{"date", "1969-12-31", "time.Date", `-1`, false},
	{"date", "infinity", "time.Date", `2932896`, true},
	{"date", "0044-03-15 BC", "time.Date", `-719162`, true},
	{"time without time zone", "00:00:01.5", "MicroTime", `1500000`, false},
	{"time without time zone", "24:00:00", "MicroTime", `86399999999`, true},
	{"time(3) without time zone", "00:00:01.5", "time.Time", `1500`, false},
	{"time with time zone", "12:00:00.25+00", "ZonedTime", `"12:00:00.25Z"`, false},
	{"time with time zone", "02:00:00+05:45", "ZonedTime", `"20:15:00Z"`, true},
	{"timestamp without time zone", "1969-12-31 23:59:59.999999", "MicroTimestamp", `-1`, false},
	{"timestamp without time zone", "10000-01-01 00:00:00", "MicroTimestamp", `253402300799999999`, true},
	{"timestamp(0) without time zone", "2018-06-20 15:13:16", "time.Timestamp", `1529507596000`, false},
	{"timestamp with time zone", "2018-06-20 15:13:10+00", "ZonedTimestamp", `"2018-06-20T15:13:10.000000Z"`, false},
	{"timestamp with time zone", "2018-06-20 15:13:16.94+00", "ZonedTimestamp", `"2018-06-20T15:13:16.940000Z"`, false},
	{"timestamp with time zone", "-infinity", "ZonedTimestamp", `"0001-01-01T00:00:00.000000Z"`, true},
	{"interval", "-100:00:00.000001", "MicroDuration", `-360000000001`, false},
	{"interval", "1 year -1 days +00:00:01", "MicroDuration", `31471201000000`, true},
	{"interval year to month", "178000000 years", "MicroDuration", `null`, true},
	{"integer[]", "{}", "", `[]`, false},
	{"public.pair", "{1,NULL}", "", `[1,null]`, false},
	{"integer[]", "{{1},{2}}", "", `null`, true},
	{"integer[]", "[0:0]={1}", "", `null`, true},
	{"text[]", `{"NULL",NULL,"","a,\"b\\"}`, "", `["NULL",null,"","a,\"b\\"]`, false},
	{"public.mood[]", `{"so so"}`, "Enum", `["so so"]`, false},
	{"public.price[]", "{NaN,0.01}", "Decimal", `[null,"AQ=="]`, true},
	{"public.pair[]", `{"{1,2}"}`, "", `"{\"{1,2}\"}"`, false},
	{"box[]", "{(1,1),(0,0);(3,3),(2,2)}", "", `"{(1,1),(0,0);(3,3),(2,2)}"`, false},
	{"public.geometry(Point,4326)[]", "{0101:0102}", "", `"{0101:0102}"`, false},
}

// spellings are what only a rule makes.
var spellings = []sample{
	{"numeric(12,2)", "1.275", "Decimal", `"AIA="`, true},
	{"numeric(12,2)", "-1", "Decimal", `"nA=="`, true},
	{"numeric(3,2)", "9.999", "Decimal", `null`, true},
	{"bool", "true", "", `true`, true},
	{"float8", "1.50", "", `1.5`, true},
	{"timestamp", "1970-01-02", "MicroTimestamp", `86400000000`, true},
	{"timestamptz", "2024-01-01 01:00:00+02", "ZonedTimestamp", `"2023-12-31T23:00:00.000000Z"`, true},
	{"int[]", "{1, 2}", "", `[1,2]`, true},
	{"int", "007", "", `7`, true},
	{"int", "seven", "", `null`, true},
}

func TestValuesAreAsDebeziumHasThem(t *testing.T) {
	for _, sample := range slices.Concat(samples, spellings) {
		var got struct {
			Schema struct {
				Fields []struct {
					Fields []struct {
						Name  string
						Items struct{ Name string }
					}
				}
			}
			Payload struct {
				After map[string]json.RawMessage
				Exact map[string]string
			}
		}
		v := editionOf(t, tableOf("v", sample.sqlType), ConnectJSON)
		must(t, json.Unmarshal(v.encode(eventOf(Create, nil, rowOf(sample.text))), &got))
		field := got.Schema.Fields[1].Fields[0]
		name, value := field.Name+field.Items.Name, string(got.Payload.After["v"])
		exact, inExact := got.Payload.Exact["after.v"]
		if value != sample.json || inExact != sample.inExact || inExact && exact != sample.text ||
			!strings.HasSuffix(name, sample.name) || sample.name == "" && name != "" {
			t.Errorf("%+v is a %q: %s, with %v", sample, name, value, got.Payload.Exact)
		}
	}
}

func TestEveryFormatKeepsEveryValue(t *testing.T) {
	for _, sample := range slices.Concat(samples, spellings) {
		for _, format := range formats {
			for _, decimals := range []Decimals{Precise, AsString} {
				v := new(history).add(t, tableOf("v", sample.sqlType), Options{Format: format, Decimals: decimals})
				for _, event := range []*Event{eventOf(Update, rowOf(null), rowOf(sample.text)), eventOf(Update, rowOf(sample.text), rowOf(sample.text))} {
					value := v.encode(event)
					v.parse(v.valueOracle, value)
					v.requireEvent(value, event)
				}
			}
		}
	}
}

func TestEncodingAllocatesNothing(t *testing.T) {
	var columns, texts []string
	for i, sample := range samples {
		columns, texts = append(columns, strings.Repeat("c", i+1), sample.sqlType), append(texts, sample.text)
	}
	event := eventOf(Update, rowOf(texts...), rowOf(texts...))
	for _, format := range formats {
		v := editionOf(t, tableOf(columns...), format)
		buffer := make([]byte, 0, 1<<16)
		if n := testing.AllocsPerRun(10, func() {
			_, _ = v.AppendKey(buffer, event.After)
			_, _ = v.AppendValue(buffer, event)
		}); n > 0 {
			t.Errorf("%s allocates %v times for a record", format, n)
		}
	}
}

// FuzzValues gives the types texts that no source sends. Their records must still be well formed.
func FuzzValues(f *testing.F) {
	var editions []*edition
	for i, sample := range samples {
		f.Add(uint(2*i), sample.text)
		editions = append(editions, editionOf(f, tableOf("v", sample.sqlType), Avro), editionOf(f, tableOf("v", sample.sqlType), JSON))
	}
	f.Fuzz(func(t *testing.T, which uint, text string) {
		v := editions[which%uint(len(editions))]
		v.t = t
		value := v.encode(eventOf(Create, nil, rowOf(text)))
		v.parse(v.valueOracle, value)
		_, err := v.Decode(value)
		must(t, err)
		_, _ = v.Decode(append(value[:headerSize], text...))
	})
}

func BenchmarkAppendValue(b *testing.B) {
	table := tableOf("id", "bigint", "customer", "integer", "total", "numeric(12,2)", "note", "text", "at", "timestamp with time zone", "due", "date")
	event := eventOf(Create, nil, rowOf("123456789", "4711", "1234.56", strings.Repeat("words ", 10), "2024-05-06 07:08:09.123456+00", "2024-06-01"))
	for _, format := range formats {
		b.Run(string(format), func(b *testing.B) {
			v := editionOf(b, table, format)
			var buffer []byte
			for b.Loop() {
				buffer, _ = v.AppendValue(buffer[:0], event)
			}
		})
	}
}
