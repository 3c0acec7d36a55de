package ddl_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"

	"github.com/millrace-db/millrace/internal/lcr"
)

func TestKey(t *testing.T) {
	const (
		full      = "; ALTER TABLE @ REPLICA IDENTITY FULL"
		generated = "g int NOT NULL GENERATED ALWAYS AS (a) STORED"
	)
	cases := []struct{ name, definition, want string }{
		{"primary", "PRIMARY KEY (b, a) INCLUDE (n))", "b,a"},
		{"primary_first", "PRIMARY KEY (a, b), UNIQUE (c))" + full, "a,b"},
		{"identity", "PRIMARY KEY (a), UNIQUE (b, c)); ALTER TABLE @ REPLICA IDENTITY USING INDEX @_b_c_key", "b,c"},
		{"identity_generated", generated + " UNIQUE, PRIMARY KEY (a)); ALTER TABLE @ REPLICA IDENTITY USING INDEX @_g_key", ""},
		{"unique_not_logged", "UNIQUE (a))", ""},
		{"narrowest", "UNIQUE (a, b), UNIQUE (c), UNIQUE (b, c))" + full, "c"},
		{"deferrable", "PRIMARY KEY (a) DEFERRABLE, UNIQUE (b, c))" + full, "b,c"},
		{"generated", generated + " PRIMARY KEY)" + full, ""},
		{"nullable", "UNIQUE (n))" + full, ""},
		{"partial", "x int); CREATE UNIQUE INDEX ON @ (a) WHERE b > 0" + full, ""},
		{"expression", "x int); CREATE UNIQUE INDEX ON @ (a, abs(b))" + full, ""},
		{"recollated", `x text NOT NULL); CREATE UNIQUE INDEX ON @ (x COLLATE "C")` + full, ""},
		{"not_unique", "x int); CREATE INDEX ON @ (a)" + full, ""},
	}
	for major := range servers {
		source := newDatabase(t, major)
		want := map[string]string{}
		for _, c := range cases {
			source.exec(strings.ReplaceAll("CREATE TABLE @ (a int NOT NULL, b int NOT NULL, c int NOT NULL, n int, "+c.definition, "@", "t_"+c.name))
			want["t_"+c.name] = c.want
		}
		got := map[string]string{}
		for _, table := range source.describe() {
			got[table.Name.Table] = strings.Join(table.Key, ",")
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("version %d:\n got %v\nwant %v", major, got, want)
		}
	}
}

// A table's version is a hash of its definition.
func TestDefinitionIsTheSameForAnyRoleAndAfterWrites(t *testing.T) {
	for major := range servers {
		source := newDatabase(t, major)
		source.psql(readFiles(t, "testdata/objects.sql"))
		before := source.describe()
		source.exec("INSERT INTO boxes (w, h) VALUES (1, 1)", "ANALYZE boxes", "CREATE TABLE zebra (id serial, at lib.pair)")
		if after := source.describeAs(source.newRole()); !reflect.DeepEqual(before, after[:len(before)]) {
			t.Errorf("version %d:\nbefore %+v\n after %+v", major, before, after)
		}
	}
}

func TestDefinitionSurvivesAvro(t *testing.T) {
	source := newDatabase(t, 18)
	source.psql(readFiles(t, "testdata/objects.sql") + readFiles(t, "../../../testdata/cases/rows/24-*.sql"))
	schema := strings.Replace(readFiles(t, "../../../schemas/table.avsc"), `"millrace.v1.Name"`, readFiles(t, "../../../schemas/name.avsc"), 1)
	codec, err := goavro.NewCodec(schema)
	source.must(err)
	for _, table := range source.describe() {
		want, err := json.Marshal(table)
		source.must(err)
		native, _, err := codec.NativeFromTextual(want)
		source.must(err)
		binary, err := codec.BinaryFromNative(nil, native)
		source.must(err)
		native, _, err = codec.NativeFromBinary(binary)
		source.must(err)
		text, err := codec.TextualFromNative(nil, native)
		source.must(err)
		var decoded lcr.Table
		source.must(json.Unmarshal(text, &decoded))
		if got, _ := json.Marshal(decoded); string(got) != string(want) {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestManyTables(t *testing.T) {
	const count = 1000
	source := newDatabase(t, 18)
	for i := range count {
		source.exec(fmt.Sprintf("CREATE TABLE t%d (id serial PRIMARY KEY, n int CHECK (n > 0), at date DEFAULT now())", i))
	}
	began := time.Now()
	tables := source.describe()
	took := time.Since(began)
	t.Log("described in", took)
	if len(tables) != count || took > 10*time.Second {
		t.Errorf("described %d tables in %v", len(tables), took)
	}
}
