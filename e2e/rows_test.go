package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// rowCase is a file of testdata/cases/rows. The cases share a pipeline: their tables' names start with their numbers.
type rowCase struct{ setup, changes string }

func readCases(t *testing.T, patterns ...string) (cases []rowCase) {
	t.Helper()
	for _, pattern := range patterns {
		paths, err := filepath.Glob(filepath.Join("..", "testdata", "cases", "rows", pattern+".sql"))
		if err != nil || len(paths) == 0 {
			t.Fatalf("no case matches %s: %v", pattern, err)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			must(t, err)
			setup, changes, found := strings.Cut(string(text), "\n-- changes\n")
			if !found {
				t.Fatalf("%s has no changes", path)
			}
			cases = append(cases, rowCase{setup, changes})
		}
	}
	return cases
}

// deliveries are the ways in which a case's changes reach the target.
var deliveries = map[string]func(*pipeline, []rowCase){
	"live": func(p *pipeline, cases []rowCase) {
		p.startAll()
		p.requireInStep()
		for _, c := range cases {
			p.source.sql(c.changes)
			p.wait()
		}
	},
	"backlog": func(p *pipeline, cases []rowCase) {
		p.startAll()
		p.wait()
		// Without snapshot, no second load can cover for the stream.
		p.stop("apply", "snapshot")
		p.source.change(cases)
		p.awaitCaptured()
		p.start("apply")
	},
	"loaded": func(p *pipeline, cases []rowCase) {
		p.source.change(cases)
		p.startAll()
	},
	"catching up": func(p *pipeline, cases []rowCase) {
		p.run("snapshot --once")
		p.source.change(cases)
		p.start("capture")
		p.awaitCaptured()
		p.start("apply")
	},
}

func (d *database) change(cases []rowCase) {
	d.t.Helper()
	for _, c := range cases {
		d.sql(c.changes)
	}
}

func testCases(t *testing.T, on []server, cases []rowCase, configure func(*pipeline), ways ...string) {
	onServers(t, on, func(t *testing.T, s server) {
		for _, way := range ways {
			t.Run(way, func(t *testing.T) {
				t.Parallel()
				p := newPipeline(t, s.newDatabase(t), s.newDatabase(t))
				for _, c := range cases {
					p.source.sql(c.setup)
				}
				configure(p)
				deliveries[way](p, cases)
				p.requireInStep()
			})
		}
	})
}

func TestRows(t *testing.T) {
	testCases(t, servers, readCases(t, "*"), func(*pipeline) {}, "live", "backlog", "loaded", "catching up")
}

func TestRowsWithOnlyOldKeys(t *testing.T) {
	cases := readCases(t, "*toast*", "*identity*", "*key*s", "*generated-key", "*fold*", "*swap", "*partitions", "*extension*")
	testCases(t, servers[:1], cases, func(p *pipeline) {
		p.routes[0]["rules"] = []settings{{"table": "*.*", "old_rows": "key"}}
	}, "live", "backlog")
}
