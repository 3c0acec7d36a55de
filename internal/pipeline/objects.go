package pipeline

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/config"
	"github.com/millrace-db/millrace/internal/finding"
	"github.com/millrace-db/millrace/internal/furniture"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/source"
)

// checkObjects says which views, functions and triggers a route does not get as they are.
// It also returns the source's objects beside its tables, since a pattern may name those.
func (p *Pipeline) checkObjects(ctx context.Context, route config.Route, tables []lcr.Listing) (findings []finding.Finding, objects []lcr.Listing, err error) {
	tables = slices.DeleteFunc(slices.Clone(tables), func(table lcr.Listing) bool { return !route.Tables.Matches(table) })
	err = p.source(route.From).With(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		outline, err := ddl.ReadOutline(ctx, conn)
		if err != nil {
			return err
		}
		for _, piece := range outline.Pieces {
			if piece.Kind != lcr.ObjectTable && piece.Host == "" && piece.Name.Table != "" {
				objects = append(objects, piece.Listing())
			}
		}
		if p.isFeed(route) {
			return nil
		}
		if route.Instantiate == config.InstantiateData {
			findings = append(findings, finding.Finding{Message: "with `instantiate: data`, no view, function, trigger or comment is copied"})
			return nil
		}
		changed, err := changedByRules(ctx, conn, route, tables)
		choice := furniture.Choose(outline.Pieces, furniture.Foreseen(route.Tables, tables, changed))
		findings = choice.Findings()
		return err
	})
	return findings, objects, err
}

// changedByRules returns the tables that have another name or other columns on the route's target.
func changedByRules(ctx context.Context, conn *pgx.Conn, route config.Route, tables []lcr.Listing) (map[lcr.TableID]bool, error) {
	ruled := slices.DeleteFunc(slices.Clone(tables), func(table lcr.Listing) bool { return route.Shaping.Digest(table) == "" })
	if len(ruled) == 0 {
		return nil, nil
	}
	definitions, err := source.Describe(ctx, conn, ruled)
	byID, changed := listingsByID(ruled), map[lcr.TableID]bool{}
	for _, definition := range definitions {
		// Whether the rules can work is vetRules's question.
		definition.FullOldRows = true
		if plan, err := route.Shaping.Plan(byID[definition.ID], &definition, route.From); err == nil {
			changed[definition.ID] = furniture.Differ(&definition, plan.Target)
		}
	}
	return changed, err
}
