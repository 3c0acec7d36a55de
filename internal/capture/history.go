package capture

import (
	"cmp"
	"context"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/retry"
	"github.com/millrace-db/millrace/internal/trail"
)

const startOver = "run `millrace teardown --yes`, drop the targets' tables and start again"

// History is how a source's log came about. Each failover begins a new branch.
type History struct {
	Branch int64
	Left   map[int64]offsets.LSN // where each earlier branch was left
}

// holds reports whether the log has all that a branch had below lsn.
func (h History) holds(branch int64, lsn offsets.LSN) bool {
	return branch == h.Branch || !h.Left[branch].Before(lsn)
}

// continues checks that a log can be the one whose newest batch is last.
func continues(last *lcr.Batch, origin Origin) error {
	switch {
	case last == nil:
	case last.Source != origin.Source:
		return retry.Stopf("the trail holds the changes of another database (%s; this one is %s): "+
			"point the site at that database, give this pipeline another name, or %s", last.Source, origin.Source, startOver)
	case origin.End.Before(last.To.Commit):
		return retry.Stopf("the source's log ends at %s but the trail reaches %s, so the source was restored "+
			"or failed over and lost commits that targets may hold: %s", origin.End, last.To.Commit, startOver)
	}
	return nil
}

// continuesLoads checks that no load saw commits which a failover has lost. A load can be
// ahead of the trail, and then no batch would show a reader that the log has changed under it.
func continuesLoads(ctx context.Context, topics *trail.Topics, origin Origin) error {
	if len(origin.Left) == 0 {
		return nil
	}
	var lost error
	markers, err := topics.ReadMarkers(ctx, func(marker any) { lost = cmp.Or(lost, continuesMarker(marker, origin)) })
	if err != nil {
		return err
	}
	markers.Close()
	return lost
}

func continuesMarker(marker any, origin Origin) error {
	var source string
	var branch int64
	var lsn offsets.LSN
	switch marker := marker.(type) {
	case *lcr.Inventory:
		source, branch, lsn = marker.Source, marker.Branch, marker.LSN
	case *lcr.Begin:
		source, branch, lsn = marker.Source, marker.Branch, marker.LSN
	}
	// A log that starts above a marker has a new slot, which rules the marker out.
	if source != origin.Source || lsn.Before(origin.Start) || origin.holds(branch, lsn) {
		return nil
	}
	return retry.Stopf("snapshot read the source at %s of timeline %d, which its log no longer passes through, "+
		"so the source failed over and lost commits that targets may hold: %s", lsn, branch, startOver)
}
