package publish

import (
	"maps"
	"slices"
)

// shape is what Sync compares to notice changes that the stream does not describe.
type shape struct {
	Columns   string `json:"columns"`
	Key       string `json:"key"`
	Types     string `json:"types"`
	Partition string `json:"partition"`
	// Definition covers defaults, constraints, indexes, options and owned sequences.
	Definition string `json:"definition"`
	// Membership names the catalog rows of the publication and of the places in it of the table and
	// its revisions, so that it shows a change even if that was undone before anyone looked.
	Membership string `json:"membership"`
	// Triggers does the same for the event triggers.
	Triggers string `json:"triggers"`

	// Only the event triggers read these two.
	Indexes   []string `json:"indexes"`
	Spellings []int32  `json:"spellings"`

	File   int64         `json:"file"`
	Stamps map[int]stamp `json:"stamps"` // by column number
}

// stamp identifies the version of a column's catalog row.
type stamp struct {
	Writer     string `json:"x"`
	Digest     int32  `json:"h"`           // of its name and type
	Default    int64  `json:"d,omitempty"` // ALTER TYPE gives the default a new OID
	Backfilled bool   `json:"b,omitempty"` // old rows take the value from the catalog
}

const (
	reasonSelected    = "it was selected"
	reasonDropped     = "it was dropped"
	reasonUnwanted    = "it is no longer selected"
	reasonUnfit       = "it can no longer be published"
	reasonRenamed     = "it was renamed"
	reasonPartition   = "its place among partitions changed"
	reasonColumns     = "its columns changed"
	reasonKey         = "its key or replica identity changed"
	reasonTypes       = "a type of its columns changed"
	reasonDefinition  = "its defaults, constraints, indexes or options changed"
	reasonRewritten   = "it was rewritten"
	reasonPublication = "its publication was changed by someone else"
	reasonNewSlot     = "the replication slot was replaced"
)

// breakSince says why rows copied at an old sighting cannot be followed at this one, or is empty.
func (now sighting) breakSince(was sighting) string {
	s, old := now.Shape, was.Shape
	switch {
	case s.Partition != old.Partition:
		return reasonPartition
	case s.Columns != old.Columns:
		return reasonColumns
	case s.Types != old.Types:
		return reasonTypes
	case s.Key != old.Key:
		return reasonKey
	case s.Membership != old.Membership:
		return reasonPublication
	case s.File != old.File && s.alteredColumnSince(old, nil):
		// TRUNCATE, VACUUM FULL and CLUSTER also make a new file, but alter no column.
		return reasonRewritten
	case now.Name != was.Name || !slices.Equal(now.Parents, was.Parents):
		return reasonRenamed
	case s.Definition != old.Definition:
		return reasonDefinition
	}
	return ""
}

func (s shape) alteredColumnSince(old shape, except []int) bool {
	for number, now := range s.Stamps {
		was := old.Stamps[number]
		// Any new file stores a backfilled value in the rows and clears it from the catalog.
		onlyStored := was.Backfilled && !now.Backfilled && now.Default != 0 && now.Default == was.Default
		if now.Writer != was.Writer && !onlyStored && !slices.Contains(except, number) {
			return true
		}
	}
	return false
}

// sameStorage is false after harmless changes too. Each is recorded when it is
// seen, or two of them would add up to look like a rewrite.
func (s shape) sameStorage(old shape) bool {
	return s.File == old.File && s.Triggers == old.Triggers && maps.Equal(s.Stamps, old.Stamps)
}
