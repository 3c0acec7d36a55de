package trail

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-db/millrace/internal/cluster"
	"github.com/millrace-db/millrace/internal/offsets"
)

// Extent is what a partition still holds: the offsets [First, End).
type Extent struct {
	Topic      string // the topic's id
	First, End int64
}

// Holds reports whether everything from mark on is still there.
func (e Extent) Holds(mark offsets.Bookmark) bool {
	return mark.Topic == e.Topic && e.First <= mark.Offset && mark.Offset <= e.End
}

// Bookmark returns a bookmark of this topic.
func (e Extent) Bookmark(offset int64) offsets.Bookmark {
	return offsets.Bookmark{Topic: e.Topic, Offset: offset}
}

func (t *Topics) extents(ctx context.Context, of cluster.Topic) ([]Extent, error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.AdminTimeout)
	defer cancel()
	details, errDetails := t.admin.ListTopics(ctx, of.Name)
	firsts, errFirsts := t.admin.ListStartOffsets(ctx, of.Name)
	ends, errEnds := t.admin.ListEndOffsets(ctx, of.Name)
	if err := errors.Join(errDetails, errFirsts, errEnds, details.Error(), firsts.Error(), ends.Error()); err != nil {
		return nil, cluster.Describe("offsets of "+of.Name, err)
	}
	extents := make([]Extent, of.Partitions)
	for partition := range of.Partitions {
		first, hasFirst := firsts.Lookup(of.Name, partition)
		end, hasEnd := ends.Lookup(of.Name, partition)
		if !hasFirst || !hasEnd {
			return nil, fmt.Errorf("kafka: %s has no partition %d", of.Name, partition)
		}
		extents[partition] = Extent{Topic: details[of.Name].ID.String(), First: first.Offset, End: end.Offset}
	}
	return extents, nil
}

// TrailExtent returns what the trail holds.
func (t *Topics) TrailExtent(ctx context.Context) (Extent, error) {
	extents, err := t.extents(ctx, t.trail)
	if err != nil {
		return Extent{}, err
	}
	return extents[0], nil
}

// LoadExtents returns what the markers' partition holds, and each of the chunks'.
func (t *Topics) LoadExtents(ctx context.Context) (markers Extent, chunks []Extent, err error) {
	extents, err := t.extents(ctx, t.loads)
	if err != nil {
		return Extent{}, nil, err
	}
	return extents[0], extents[1:], nil
}

// Trim discards the trail below one offset, and each partition of chunks below its own.
func (t *Topics) Trim(ctx context.Context, trail int64, chunks []int64) error {
	var below kadm.Offsets
	below.AddOffset(t.trail.Name, 0, trail, -1)
	for i, offset := range chunks {
		below.AddOffset(t.loads.Name, int32(1+i), offset, -1)
	}
	results, err := t.admin.DeleteRecords(ctx, below)
	return cluster.Describe("trim topics", errors.Join(err, results.Error()))
}
