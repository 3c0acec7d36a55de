package snapshot

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/loads"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/progress"
	"github.com/millrace-db/millrace/internal/retry"
	"github.com/millrace-db/millrace/internal/rules"
	"github.com/millrace-db/millrace/internal/trail"
)

// round is the work of one turn.
type round struct {
	turn    Turn
	topics  *trail.Topics
	console *progress.Console
	veil    *rules.Veil

	mu     sync.Mutex // guards ledger while a load runs
	ledger *loads.Ledger
}

func (r *round) announce(ctx context.Context, marker any) error {
	if err := r.topics.Announce(ctx, marker); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ledger.Add(marker)
	return nil
}

// trailEnd must be read before the LSN that it serves is chosen: then whatever lies above that LSN comes later.
func (r *round) trailEnd(ctx context.Context) (offsets.Bookmark, error) {
	extent, err := r.topics.TrailExtent(ctx)
	return extent.Bookmark(extent.End), err
}

func (r *round) takeInventory(ctx context.Context) (*lcr.Inventory, error) {
	began := time.Now()
	bookmark, err := r.trailEnd(ctx)
	if err != nil {
		return nil, err
	}
	inventory, err := r.turn.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	inventory.Trail, inventory.Time = bookmark, began.UnixMicro()
	return inventory, r.announce(ctx, inventory)
}

func (r *round) unmet(needs []lcr.Need) []lcr.Need {
	return slices.DeleteFunc(slices.Clone(needs), r.ledger.Met)
}

// serve meets a request, unless the topic already does.
func (r *round) serve(ctx context.Context, request *lcr.Request) error {
	newest := r.ledger.Inventory
	if len(r.unmet(request.Tables)) == 0 && (!request.Inventory || newest != nil && !newest.LSN.Before(request.Floor)) {
		return nil
	}
	return r.meet(ctx, func(*lcr.Inventory) []lcr.Need { return request.Tables })
}

// loadAll loads every listed table that has no load at or above floor.
func (r *round) loadAll(ctx context.Context, floor offsets.LSN) (Report, error) {
	all := func(inventory *lcr.Inventory) (needs []lcr.Need) {
		for _, listing := range inventory.Listings {
			needs = append(needs, lcr.Need{Table: listing.ID, Floor: offsets.Later(floor, listing.Since)})
		}
		return needs
	}
	if err := r.meet(ctx, all); err != nil {
		return Report{}, err
	}
	report := Report{Tables: []TableReport{}}
	for i, need := range all(r.ledger.Inventory) {
		if end := r.ledger.Finished(need); end != nil {
			report.add(r.ledger.Inventory.Listings[i].Name, end)
		}
	}
	return report, nil
}

// meet loads until no need is left that a load could meet. It goes round again for tables that changed meanwhile.
func (r *round) meet(ctx context.Context, needs func(*lcr.Inventory) []lcr.Need) error {
	for {
		inventory, err := r.takeInventory(ctx)
		if err != nil {
			return err
		}
		listed := listedBy(inventory, inventory.LSN)
		tables := map[lcr.TableID]lcr.Need{}
		for _, need := range r.unmet(needs(inventory)) {
			// A floor beyond the source's log comes from another history, and no load would reach it.
			if listed[need.Table] != nil && !inventory.LSN.Before(need.Floor) {
				tables[need.Table] = need
			}
		}
		if len(tables) == 0 {
			return nil
		}
		if complete, err := r.load(ctx, tables); complete || err != nil {
			return err
		}
	}
}

// listedBy returns the tables whose changes can follow a copy taken at lsn.
func listedBy(inventory *lcr.Inventory, lsn offsets.LSN) map[lcr.TableID]*lcr.Listing {
	listed := map[lcr.TableID]*lcr.Listing{}
	for i, listing := range inventory.Listings {
		if !lsn.Before(listing.Since) {
			listed[listing.ID] = &inventory.Listings[i]
		}
	}
	return listed
}

// load copies tables under one view, and reports whether it finished them all.
func (r *round) load(ctx context.Context, tables map[lcr.TableID]lcr.Need) (complete bool, err error) {
	began := time.Now()
	begin := &lcr.Begin{Load: rand.Text(), Time: began.UnixMicro()}
	if begin.Trail, err = r.trailEnd(ctx); err != nil {
		return false, err
	}
	_, partitions, err := r.topics.LoadExtents(ctx)
	if err != nil {
		return false, err
	}
	for _, partition := range partitions {
		begin.Chunks = append(begin.Chunks, partition.End)
	}
	view, err := r.turn.Freeze(ctx, slices.Sorted(maps.Keys(tables)))
	if err != nil {
		return false, err
	}
	defer view.Close()
	// A table that was altered just before the view opened is only now listed as such.
	inventory, err := r.turn.Inventory(ctx)
	if err != nil {
		return false, err
	}
	listed := listedBy(inventory, view.LSN())
	begin.Source, begin.Branch, begin.LSN = inventory.Source, inventory.Branch, view.LSN()
	begin.Tables = slices.DeleteFunc(view.Tables(), func(t lcr.Table) bool { return listed[t.ID] == nil })
	carriers := map[lcr.TableID]*rules.Carrier{}
	for i := range begin.Tables {
		table := &begin.Tables[i]
		content := lcr.Content{Bare: tables[table.ID].Bare}
		carrier, err := r.veil.Load(*listed[table.ID], table)
		if err != nil {
			return false, retry.Stop(err)
		}
		if *table = *carrier.Table; !content.Bare {
			carriers[table.ID], content.Fields, content.Rows = carrier, carrier.Fields, view.Rows(table)
		}
		begin.Contents = append(begin.Contents, content)
	}
	if begin.Furniture, err = view.Furniture(ctx); err != nil {
		return false, err
	}
	for i, table := range begin.Furniture.Childless {
		carrier, err := r.veil.Load(lcr.ListingOf(&table), &table)
		if err != nil {
			return false, retry.Stop(err)
		}
		begin.Furniture.Childless[i] = *carrier.Table
	}
	if err := r.announce(ctx, begin); err != nil {
		return false, err
	}
	zerolog.Ctx(ctx).Info().Int("tables", len(begin.Tables)).Stringer("lsn", begin.LSN).Msg("load begun")

	report, err := r.copyTables(ctx, view, begin, carriers)
	if err != nil {
		return false, err
	}
	zerolog.Ctx(ctx).Info().Int("tables", len(report.Tables)).Int64("rows", report.Rows).
		Stringer("took", time.Since(began).Round(time.Millisecond)).Stringer("consistent_lsn", begin.LSN).Msg("load finished")
	return len(begin.Tables) == len(tables) && len(report.Tables) == len(carriers), r.announce(ctx, &lcr.Done{Load: begin.Load})
}
