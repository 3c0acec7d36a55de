package pipeline

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/config"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/source"
)

const vetTimeout = 5 * time.Second

// vetRules refuses a rule that cannot work on its source's tables as they are now. The routes share one source.
// If that cannot be asked they pass, since each program checks again on the definitions that reach it.
func (p *Pipeline) vetRules(ctx context.Context, routes ...config.Route) error {
	shapes := func(route config.Route, listing lcr.Listing) bool {
		return route.Tables.Matches(listing) && route.Shaping.Digest(listing) != ""
	}
	if !slices.ContainsFunc(routes, func(route config.Route) bool { return len(route.Rules) > 0 }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, vetTimeout)
	defer cancel()
	var listings []lcr.Listing
	var definitions []lcr.Table
	s := p.source(routes[0].From)
	_ = s.With(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		listings, err = s.Publisher.Wanted(ctx, conn)
		listings = slices.DeleteFunc(listings, func(listing lcr.Listing) bool {
			return !slices.ContainsFunc(routes, func(route config.Route) bool { return shapes(route, listing) })
		})
		if err == nil {
			definitions, err = source.Describe(ctx, conn, listings)
		}
		return err
	})
	byID := listingsByID(listings)
	for _, definition := range definitions {
		listing := byID[definition.ID]
		// The source may not be prepared yet.
		definition.FullOldRows = definition.FullOldRows || !s.Publisher.KeyOnly(listing)
		for _, route := range routes {
			if !shapes(route, listing) {
				continue
			}
			if _, err := route.Shaping.Plan(listing, &definition, route.From); err != nil {
				return err
			}
		}
	}
	return nil
}

func listingsByID(listings []lcr.Listing) map[lcr.TableID]lcr.Listing {
	byID := map[lcr.TableID]lcr.Listing{}
	for _, listing := range listings {
		byID[listing.ID] = listing
	}
	return byID
}
