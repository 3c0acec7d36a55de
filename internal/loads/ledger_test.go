package loads

import (
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

func TestLedger(t *testing.T) {
	const table, other = 1, 2
	begin := func(load string, lsn uint64, id lcr.TableID) any {
		return &lcr.Begin{Load: load, LSN: offsets.LSN{Low: lsn}, Tables: []lcr.Table{{ID: id}}, Contents: []lcr.Content{{}}}
	}
	end := func(load string) any { return &lcr.End{Load: load, Table: table} }
	done := func(load string) any { return &lcr.Done{Load: load} }
	a, b := begin("a", 10, table), begin("b", 20, table)

	type answers struct {
		serving, finished string
		lastDone          uint64
	}
	for name, c := range map[string]struct {
		markers []any
		floor   uint64
		want    answers
	}{
		"empty":                    {nil, 0, answers{}},
		"under way":                {[]any{a}, 0, answers{"a", "", 0}},
		"finished at the floor":    {[]any{a, end("a"), done("a")}, 10, answers{"a", "a", 10}},
		"finished below the floor": {[]any{a, end("a"), done("a")}, 11, answers{"", "", 10}},
		"given up":                 {[]any{a, done("a")}, 0, answers{"", "", 10}},
		"the newest":               {[]any{a, end("a"), b, end("b")}, 0, answers{"b", "b", 0}},
		"a newer one under way":    {[]any{a, end("a"), b}, 0, answers{"b", "a", 0}},
		"a newer one given up":     {[]any{a, end("a"), b, done("b")}, 0, answers{"a", "a", 20}},
		"finished before a crash":  {[]any{a, end("a"), begin("b", 20, other)}, 0, answers{"a", "a", 0}},
		"cut short by a crash":     {[]any{a, begin("b", 20, other)}, 0, answers{}},
		"a stale snapshot":         {[]any{a, b, end("a"), done("a")}, 0, answers{"b", "", 0}},
		"an end after done":        {[]any{a, done("a"), end("a")}, 0, answers{"", "", 10}},
		"its begin has expired":    {[]any{end("a"), done("a")}, 0, answers{}},
		"repeated by a mirror":     {[]any{a, end("a"), done("a"), b, a, end("a"), done("a"), b, end("b")}, 0, answers{"b", "b", 10}},
		"a repeat under way":       {[]any{a, done("a"), b, end("b"), a, done("a"), b}, 0, answers{"b", "b", 10}},
	} {
		var ledger Ledger
		for _, marker := range c.markers {
			ledger.Add(marker)
		}
		need := lcr.Need{Table: table, Floor: offsets.LSN{Low: c.floor}}
		got := answers{lastDone: ledger.LastDone.Low}
		if load := ledger.Serving(need); load != nil {
			got.serving = load.Load
		}
		if end := ledger.Finished(need); end != nil {
			got.finished = end.Load
		}
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
