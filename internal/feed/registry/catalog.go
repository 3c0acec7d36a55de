package registry

import (
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/zeebo/xxh3"
)

// catalog is what a series of registrations amounts to. Every reader of the same series gets the same ids.
type catalog struct {
	schemas  map[int]string
	versions map[string][]int // each subject's ids, oldest first
}

func newCatalog() *catalog { return &catalog{schemas: map[int]string{}, versions: map[string][]int{}} }

// idOf is a hash, so that a lost topic cannot give an old id a new meaning, and keys keep their bytes.
// Of two schemas with one hash, the later takes the next free id.
func (c *catalog) idOf(schema string) int {
	id := int(xxh3.HashString(schema)%math.MaxInt32) + 1
	for c.schemas[id] != "" && c.schemas[id] != schema {
		id = id%math.MaxInt32 + 1
	}
	return id
}

func (c *catalog) find(subject, schema string) (id int, found bool) {
	id = c.idOf(schema)
	return id, slices.Contains(c.versions[subject], id)
}

func (c *catalog) add(subject, schema string) {
	if id, found := c.find(subject, schema); !found {
		c.schemas[id], c.versions[subject] = schema, append(c.versions[subject], id)
	}
}

func (c *catalog) subjects() []string {
	subjects := slices.AppendSeq([]string{}, maps.Keys(c.versions))
	slices.Sort(subjects)
	return subjects
}

func (c *catalog) of(subject string) (versions []version) {
	for i, id := range c.versions[subject] {
		versions = append(versions, version{subject, i + 1, id, c.schemas[id]})
	}
	return versions
}

func (c *catalog) all() []version {
	versions := []version{}
	for _, subject := range c.subjects() {
		versions = append(versions, c.of(subject)...)
	}
	return versions
}

func (c *catalog) uses(id int) (uses []sr.SubjectVersion) {
	for _, v := range c.all() {
		if v.ID == id {
			uses = append(uses, sr.SubjectVersion{Subject: v.Subject, Version: v.Version})
		}
	}
	return uses
}
