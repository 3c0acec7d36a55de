package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/sandbox"
)

// mayReload matches the cases' tables whose rows change without a trace in the log. No other may be loaded again.
var mayReload = regexp.MustCompile(`rewritten|^(c23_metrics_5|c35_.*|c39_(backup|selected|moved|from_temp)|c42_pages|c43_import)$`)

func readSchemaCases(t *testing.T) []rowCase {
	t.Helper()
	return readCases(t, "../schema/*")
}

// requireSameSchema waits for the target and compares its rows, definitions and sequences with the source's.
func (p *pipeline) requireSameSchema() {
	p.t.Helper()
	p.wait()
	differences, err := sandbox.DiffDefinitions(p.t.Context(), p.source.url, p.target.url)
	must(p.t, err)
	if len(differences) > 0 {
		p.t.Errorf("the target's definitions differ from its source's:\n%s", strings.Join(differences, "\n"))
	}
	p.target.requireEqualTo(p.source)
	if p.t.Failed() {
		p.t.FailNow()
	}
	const sequences = "SELECT schemaname, sequencename, last_value FROM pg_sequences WHERE schemaname <> 'millrace' ORDER BY 1, 2"
	p.target.require(sequences, p.source.sql(sequences))
}

// watchLoads returns a check that no table has been loaded since, apart from those that may be.
func (p *pipeline) watchLoads() (check func()) {
	p.t.Helper()
	before := p.target.sql("SELECT json_object_agg(table_id, loaded_at) FROM millrace.tables")
	return func() {
		p.t.Helper()
		loaded := p.target.sql(fmt.Sprintf(`SELECT table_name FROM millrace.tables
			WHERE coalesce(loaded_at <> '%s'::json ->> table_id::text, loaded_rows > 0) ORDER BY 1`, before))
		if needless := slices.DeleteFunc(strings.Fields(loaded), mayReload.MatchString); len(needless) > 0 {
			p.t.Errorf("these tables were loaded, though the stream had all their rows: %s", needless)
			for line := range strings.Lines(p.running["capture"].Output() + p.running["apply"].Output()) {
				if strings.Contains(line, needless[0]) {
					p.t.Log(line)
				}
			}
		}
	}
}

// schemaDeliveries are the ways in which the cases' changes reach a target that is in step.
var schemaDeliveries = map[string]func(*pipeline, []rowCase){
	"live": func(p *pipeline, cases []rowCase) {
		for _, c := range cases {
			p.source.sql(c.changes)
			p.requireSameSchema()
		}
	},
	"apply stopped": func(p *pipeline, cases []rowCase) {
		p.stop("apply")
		p.source.change(cases)
		p.awaitCaptured()
		p.start("apply")
	},
	"capture stopped": func(p *pipeline, cases []rowCase) {
		p.stop("capture")
		p.source.change(cases)
		p.start("capture")
	},
}

func testSchemaCases(t *testing.T, source, target server, way string) {
	cases := readSchemaCases(t)
	p := newPipeline(t, source.newDatabase(t), target.newDatabase(t))
	for _, c := range cases {
		p.source.sql(c.setup)
	}
	p.startAll()
	p.requireSameSchema()
	checkLoads := p.watchLoads()
	schemaDeliveries[way](p, cases)
	p.requireSameSchema()
	checkLoads()
}

func TestSchemaCases(t *testing.T) {
	onServers(t, servers, func(t *testing.T, s server) {
		for way := range schemaDeliveries {
			t.Run(way, func(t *testing.T) {
				t.Parallel()
				testSchemaCases(t, s, s, way)
			})
		}
	})
}

func TestSchemaCasesAcrossVersions(t *testing.T) {
	t.Parallel()
	testSchemaCases(t, servers[0], servers[len(servers)-1], "apply stopped")
}

// Only a superuser can create an event trigger.
func TestSchemaCasesWithoutEventTriggers(t *testing.T) {
	cases := readSchemaCases(t)
	eachVersion(t, func(t *testing.T, s server) {
		p := newPipeline(t, s.newDatabase(t), s.newDatabase(t))
		app, _ := p.source.newRole()
		var reader string
		reader, p.urls["prod"] = p.source.newRole()
		p.source.sql(fmt.Sprintf("ALTER DATABASE %s OWNER TO %s; ALTER ROLE %s REPLICATION; GRANT %[2]s TO %[3]s", p.source.name, app, reader))
		asApp := "SET ROLE " + app + ";\n"
		for _, c := range cases {
			p.source.sql(asApp + c.setup)
		}
		p.startAll()
		p.requireInStep()
		p.source.require("SELECT count(*) FROM pg_event_trigger", "0")
		for _, c := range cases {
			p.source.sql(asApp + c.changes)
		}
		p.wait()
		differences, err := sandbox.Diff(t.Context(), p.source.url, p.target.url)
		must(t, err)
		// Nothing tells a dropped table from one that has left the selection, and a parent without partitions starts no load.
		differences = slices.DeleteFunc(differences, func(d string) bool {
			return strings.HasSuffix(d, "missing from the source") || d == "public.c74_childless: missing from the target"
		})
		if len(differences) > 0 {
			t.Errorf("the target differs from its source:\n%s", strings.Join(differences, "\n"))
		}
	})
}
