package publish

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
)

// Wanted returns the names, past and present, of the tables that the pipeline selects, whether or not they are published yet.
func (p Publisher) Wanted(ctx context.Context, conn *pgx.Conn) (listings []lcr.Listing, err error) {
	pl, err := p.survey(ctx, conn)
	for _, c := range pl.changes {
		if t := c.table; p.selects(t) && !t.Unlogged {
			listings = append(listings, t.listing())
		}
	}
	return listings, err
}

// Census returns every table whose rows the log may hold, each with its Past: those that are Wanted, which
// an event trigger may have published ahead of their listing, and then, as Removed, all others that were ever listed.
func (p Publisher) Census(ctx context.Context, conn *pgx.Conn) ([]lcr.Listing, error) {
	s, err := p.readState(ctx, conn)
	if err != nil {
		return nil, err
	}
	listings, err := p.Wanted(ctx, conn)
	if err != nil || !s.Installed {
		return listings, err
	}
	places := make(map[lcr.TableID]int, len(listings))
	for i, listing := range listings {
		places[listing.ID] = i
	}
	stored, err := p.readListings(ctx, conn, true)
	for _, listing := range stored {
		if i, wanted := places[listing.ID]; !wanted {
			listing.Removed = true
			listings = append(listings, listing)
		} else if !listing.Removed {
			listings[i].Since, listings[i].Reason, listings[i].Revised = listing.Since, listing.Reason, listing.Revised
		}
	}
	return listings, err
}

// Former returns the Removed tables of the Census.
func (p Publisher) Former(ctx context.Context, conn *pgx.Conn) ([]lcr.Listing, error) {
	listings, err := p.Census(ctx, conn)
	return slices.DeleteFunc(listings, func(l lcr.Listing) bool { return !l.Removed }), err
}
