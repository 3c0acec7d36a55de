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
	var listings, former []lcr.Listing
	var definitions []lcr.Table
	s := p.source(routes[0].From)
	err := s.With(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		// A rule may name a column that only a dropped table had.
		if former, err = s.Publisher.Former(ctx, conn); err != nil {
			return err
		}
		listings, err = s.Publisher.Wanted(ctx, conn)
		shaped := slices.DeleteFunc(slices.Clone(listings), func(listing lcr.Listing) bool {
			return !slices.ContainsFunc(routes, func(route config.Route) bool { return shapes(route, listing) })
		})
		if err == nil {
			definitions, err = source.Describe(ctx, conn, shaped)
		}
		return err
	})
	if err != nil {
		return nil // The program's own loop reports an unreachable source.
	}
	byID := listingsByID(listings)
	for i := range definitions { // The source may not be prepared yet.
		definitions[i].FullOldRows = definitions[i].FullOldRows || !s.Publisher.KeyOnly(byID[definitions[i].ID])
	}
	for _, route := range routes {
		taken := slices.DeleteFunc(slices.Concat(listings, former), func(l lcr.Listing) bool { return !route.Tables.Matches(l) })
		if err := route.Shaping.Check(taken, definitions, route.From); err != nil {
			return err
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
