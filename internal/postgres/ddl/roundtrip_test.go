package ddl_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/sandbox"
)

func readFiles(t *testing.T, pattern string) string {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatal("no file matches", pattern)
	}
	var all strings.Builder
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		all.Write(text)
	}
	return all.String()
}

func TestTargetEqualsSource(t *testing.T) {
	for _, versions := range [][2]int{{15, 15}, {18, 18}, {15, 18}} {
		t.Run(fmt.Sprintf("%d to %d", versions[0], versions[1]), func(t *testing.T) {
			t.Parallel()
			source, target := newDatabase(t, versions[0]), newDatabase(t, versions[1])
			source.psql(readFiles(t, "../../../testdata/cases/rows/*.sql"))
			source.psql(readFiles(t, "testdata/objects.sql"))
			if versions[0] == 18 {
				source.psql(readFiles(t, "testdata/objects-18.sql"))
			}
			// No table needs these two.
			source.exec("DROP TYPE c08_unused", "DROP FUNCTION c26_count_edit CASCADE")

			tables, warnings := target.replicate(source)
			if warnings = append(warnings, target.link(tables, tables...)...); len(warnings) > 0 {
				t.Error("warnings:", warnings)
			}
			expectEqual(t, source, target, tables)
		})
	}
}

// Tables become consistent in any order, and each Link sees only those before it.
func TestLinkingOneAtATime(t *testing.T) {
	for major := range servers {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			t.Parallel()
			source := newDatabase(t, major)
			source.psql(readFiles(t, "testdata/objects.sql") + readFiles(t, "../../../testdata/cases/rows/24-*.sql"))
			byName := source.describe()
			backwards := slices.Clone(byName)
			slices.Reverse(backwards)
			// Here a partition arrives before the rows that its parent's foreign key refers to.
			crossed := slices.Clone(byName)
			for _, name := range []string{"items_even", "orders_new", "items_odd", "orders_old_all"} {
				i := slices.IndexFunc(crossed, func(table lcr.Table) bool { return table.Name.Table == name })
				crossed = slices.Concat(crossed[i:i+1], crossed[:i], crossed[i+1:])
			}
			for _, tables := range [][]lcr.Table{byName, backwards, crossed} {
				target := newDatabase(t, major)
				for i := range tables {
					target.load(source, &tables[i])
					target.link(tables[:i+1], tables[i])
				}
				expectEqual(t, source, target, tables)
			}
		})
	}
}

func expectEqual(t *testing.T, source, target *database, tables []lcr.Table) {
	t.Helper()
	differences, err := sandbox.Diff(t.Context(), source.url, target.url)
	source.must(err)
	for _, difference := range differences {
		t.Error(difference)
	}
	if source.server != target.server {
		// Versions print the same definition differently, so have the newer one restore the source's dump.
		restored := newDatabase(t, 18)
		restored.psql(runTool(t, "", target.server.Tool("pg_dump"), "--schema-only", source.url))
		source = restored
	}
	expectSameEntries(t, source.definitions(tables), target.definitions(tables))
}

func expectSameEntries(t *testing.T, want, got []string) {
	t.Helper()
	for _, entry := range want {
		if !slices.Contains(got, entry) {
			t.Error("only in the source:", entry)
		}
	}
	for _, entry := range got {
		if !slices.Contains(want, entry) {
			t.Error("only in the target:", entry)
		}
	}
}

var (
	notCopied = regexp.MustCompile(`^[^\n]*; Type: (RULE|POLICY|ROW SECURITY);`)
	dumpNoise = regexp.MustCompile(`(?m)^(--|\\|SET ).*$|^ALTER TABLE .* (FORCE ROW LEVEL SECURITY|REPLICA IDENTITY FULL);$`)
)

// definitions returns pg_dump's entries for all that Millrace copies.
func (d *database) definitions(tables []lcr.Table) []string {
	args := []string{"--schema-only", "--no-owner", "--no-comments", d.url}
	var entries []string
	for _, table := range tables {
		if len(table.Inherits) == 0 {
			continue
		}
		// A child that was made first and linked later has its columns marked as
		// its own, which changes its dump. psql shows it either way alike.
		args = append(args, "--exclude-table="+table.Name.String())
		// The order of its parents is that of their loads.
		shown := runTool(d.t, "", d.server.Tool("psql"), "-XA", "-c", `\d `+table.Name.String(), d.url)
		shown, parents, _ := strings.Cut(shown, "Inherits:")
		entries = append(entries, fmt.Sprint(shown, slices.Sorted(strings.FieldsSeq(strings.ReplaceAll(parents, ",", "")))))
	}
	for _, entry := range strings.Split(runTool(d.t, "", d.server.Tool("pg_dump"), args...), "\n-- Name: ")[1:] {
		if !notCopied.MatchString(entry) {
			entries = append(entries, strings.Join(strings.Fields(dumpNoise.ReplaceAllString(entry, "")), " "))
		}
	}
	return entries
}
