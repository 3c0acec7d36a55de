package trail

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/cluster"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

// A mirror keeps each partition's records, their order and their times, and may repeat some after a restart.
// It keeps neither offsets nor topic ids, and one partition may be far ahead of another.

// clockMargin covers the difference between snapshot's clock and the one that stamped a record.
const clockMargin = time.Minute

// Mirror says that a cluster holds only a copy of the trail and the loads.
type Mirror struct {
	Prefix   string // before each copy's name
	Patience time.Duration
	// Origin is the source's cluster, which takes the requests. It is nil if a second mirror takes them there.
	Origin []kgo.Opt
}

// Patience is how long a record that the source's cluster has may be missing here before it counts as lost.
func (t *Topics) Patience() time.Duration {
	if t.address.Mirror == nil {
		return 0
	}
	return t.address.Mirror.Patience
}

func notMirrored(topics []cluster.Topic) error {
	return fmt.Errorf("no copy named %s has arrived yet: check the route's mirror.prefix, and that the mirror runs and has found the source's topics",
		strings.Join(cluster.Names(topics), " or "))
}

// requestAtOrigin does not wait, since loads can arrive through the mirror while the way back is closed.
func (t *Topics) requestAtOrigin(ctx context.Context, request *lcr.Request) {
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cluster.AdminTimeout)
		defer cancel()
		// A write alone would try until it times out, and never say why.
		_, _, err := cluster.Survey(ctx, t.origin.client, t.origin.requests)
		if err == nil {
			err = t.origin.Request(ctx, request)
		}
		if err != nil && !errors.Is(err, kgo.ErrClientClosed) {
			zerolog.Ctx(ctx).Warn().Err(err).Msg("a request did not reach the source's cluster: if only mirrors may, set mirror.return_prefix")
		}
	}()
}

// AdoptInventory replaces an inventory's bookmark with a mirror's own. That of the source's cluster stays as it is.
func (t *Topics) AdoptInventory(ctx context.Context, inventory *lcr.Inventory) (err error) {
	if t.address.Mirror != nil {
		inventory.Trail, err = t.findInTrail(ctx, inventory.LSN, time.UnixMicro(inventory.Time))
	}
	return err
}

// AdoptLoad is AdoptInventory for a load. What the mirror has let expire gets offsets that no extent holds.
func (t *Topics) AdoptLoad(ctx context.Context, load *lcr.Begin) (err error) {
	if t.address.Mirror == nil {
		return nil
	}
	began := time.UnixMicro(load.Time)
	if load.Trail, err = t.findInTrail(ctx, load.LSN, began); err != nil {
		return err
	}
	starts, extents, err := t.findSince(ctx, t.loads, began)
	if err != nil {
		return err
	}
	found, _, err := cluster.Survey(ctx, t.client, t.loads)
	overdue := len(found) == 1 && found[0].Retention() > 0 && time.Since(began) > found[0].Retention()
	for i, extent := range extents {
		if overdue && extent.First > 0 && starts[i] == extent.First {
			starts[i] = -1
		}
	}
	load.Chunks = starts[1:]
	return err
}

// findInTrail returns where to read from for everything from lsn on, all of which was written since a moment.
// The bookmark is empty if the trail starts later. One that has yet to arrive gets the benefit of the doubt.
func (t *Topics) findInTrail(ctx context.Context, lsn offsets.LSN, since time.Time) (offsets.Bookmark, error) {
	starts, extents, err := t.findSince(ctx, t.trail, since)
	if err != nil {
		return offsets.Bookmark{}, err
	}
	startsLater := false
	if extent := extents[0]; starts[0] == extent.First {
		err = t.scan(ctx, extent.First, extent.End, func(oldest *lcr.Batch, _ Record) bool {
			startsLater = lsn.Boundary().Before(oldest.From)
			return false
		})
	}
	if err != nil || startsLater {
		return offsets.Bookmark{}, err
	}
	return extents[0].Bookmark(starts[0]), nil
}

// findSince returns, for each partition, an offset below which everything was written before a moment.
func (t *Topics) findSince(ctx context.Context, of cluster.Topic, moment time.Time) (starts []int64, extents []Extent, err error) {
	// The ends are read first: a search that finds nothing gives a later end, past what has arrived meanwhile.
	if extents, err = t.extents(ctx, of); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, cluster.AdminTimeout)
	defer cancel()
	found, err := t.admin.ListOffsetsAfterMilli(ctx, moment.Add(-clockMargin).UnixMilli(), of.Name)
	if err := errors.Join(err, found.Error()); err != nil {
		return nil, nil, cluster.Describe("search "+of.Name, err)
	}
	for partition, extent := range extents {
		first, _ := found.Lookup(of.Name, int32(partition))
		starts = append(starts, min(max(first.Offset, extent.First), extent.End))
	}
	return starts, extents, nil
}
