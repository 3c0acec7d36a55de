package ddl_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/retry"
)

func expectStop(t *testing.T, err error, parts ...string) {
	t.Helper()
	if !retry.IsFinal(err) {
		t.Fatalf("got %v, want a stop", err)
	}
	expectMention(t, err.Error(), parts...)
}

func expectMention(t *testing.T, message string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(message, part) {
			t.Errorf("%q does not mention %q", message, part)
		}
	}
}

func TestCreateSaysWhatToDo(t *testing.T) {
	source, target := newDatabase(t, 18), newDatabase(t, 18)
	source.exec("CREATE EXTENSION earthdistance CASCADE", "CREATE TABLE a (at earth)", "CREATE TABLE b (n int)", "CREATE TABLE c (copy b)")
	tables := source.describe()
	a, b, c := &tables[0], &tables[1], &tables[2]

	expectStop(t, target.inTransaction(ddl.Create, c), "public.c needs the table public.b", "create that on the target")

	absent := *b
	absent.Needs = []lcr.Object{{Kind: lcr.ObjectExtension, Name: "absent", Statements: []string{"CREATE EXTENSION absent"}}}
	expectStop(t, target.inTransaction(ddl.Create, &absent), `extension "absent"`, "public.b", "install")

	limited := *target
	limited.conn = target.connect(target.newRole())
	expectStop(t, limited.inTransaction(ddl.Create, a), "have a superuser run CREATE EXTENSION cube")
	expectStop(t, limited.inTransaction(ddl.Create, b), "public.b", "grant")

	target.load(source, b)
	target.load(source, c)
	expectStop(t, target.inTransaction(ddl.Create, b), "public.b", "already exists")
}

func TestCreateLeavesExistingObjectsAlone(t *testing.T) {
	source, target := newDatabase(t, 15), newDatabase(t, 15)
	source.exec("CREATE TYPE mood AS ENUM ('ok')", "CREATE FUNCTION f(int) RETURNS int RETURN 1", "CREATE FUNCTION f(mood) RETURNS int RETURN 2",
		"CREATE TABLE t (a int DEFAULT f(0), b int DEFAULT f('ok'::mood))")
	target.exec("CREATE DOMAIN mood AS text", "CREATE FUNCTION f(int) RETURNS int RETURN 100")
	target.replicate(source)
	target.exec("INSERT INTO t DEFAULT VALUES")
	target.expect("SELECT t FROM t", "(100,2)")
}

func TestAWrongGuessDoesNotStopCreate(t *testing.T) {
	source, target := newDatabase(t, 15), newDatabase(t, 15)
	source.exec("CREATE TABLE z (n int)", "CREATE FUNCTION other(z) RETURNS int RETURN 1",
		"CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1 -- unlike other()'", "CREATE TABLE a (n int DEFAULT f())")
	target.replicate(source)
	target.expect("SELECT to_regproc('other')", "")
}

func TestLinkWarnsOfWhatItWeakens(t *testing.T) {
	source, target := newDatabase(t, 15), newDatabase(t, 15)
	// This connection does not enforce foreign keys, so it can make orphans.
	source.exec("CREATE DOMAIN size AS int", "CREATE TABLE owners (id int PRIMARY KEY, s size)", "CREATE TABLE pets (owner int REFERENCES owners)",
		"CREATE TABLE toys (owner int REFERENCES owners) PARTITION BY LIST (owner)", "CREATE TABLE toys_all PARTITION OF toys DEFAULT",
		"INSERT INTO owners VALUES (1, -1)", "INSERT INTO pets VALUES (2)", "INSERT INTO toys VALUES (2)",
		"ALTER DOMAIN size ADD CHECK (VALUE > 0) NOT VALID")
	tables, warnings := target.replicate(source)
	expectMention(t, strings.Join(warnings, "\n"), `"size_check" of the domain public.size is left out`,
		"of public.pets is NOT VALID", "of public.toys is left out")
	if again := target.link(tables, tables...); !slices.Equal(again, warnings) {
		t.Errorf("warned %q, then %q", warnings, again)
	}
	const keys = "SELECT string_agg(conname || ' ' || convalidated, ', ') FROM pg_constraint WHERE contype = 'f'"
	target.expect(keys, "pets_owner_fkey false")

	target.exec("INSERT INTO owners VALUES (2)")
	target.link(tables)
	target.expect(keys, "pets_owner_fkey false")
	target.link(tables[:2], tables[0])
	target.expect(keys, "pets_owner_fkey true")
}
