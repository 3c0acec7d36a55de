package source

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/furniture"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
)

// A migration that waits for a table which a view's definition has locked must not become a deadlock's victim.
const briefLocks = "SET LOCAL lock_timeout = '250ms'"

// anyRoute selects what some route may want. Exclusions are for each target to apply.
type anyRoute struct{ wants func(lcr.Listing) bool }

func (a anyRoute) Matches(object lcr.Listing) bool { return a.wants == nil || a.wants(object) }

func (anyRoute) Excludes(lcr.Listing) bool { return false }

// Furniture implements snapshot.View. It covers every published table, since a target keeps only the latest.
func (v *view) Furniture(ctx context.Context) (found lcr.Furniture, err error) {
	// Rolling back to a savepoint frees the locks that describing takes.
	described, err := v.tx.Begin(ctx)
	if err != nil {
		return found, err
	}
	if _, err := described.Exec(ctx, briefLocks); err != nil {
		return found, err
	}
	childless, err := ddl.DescribeChildless(ctx, described)
	if err != nil {
		return found, err
	}
	var listings []lcr.Listing
	for _, table := range childless {
		if listing := lcr.ListingOf(&table); (anyRoute{v.source.Publisher.Wants}).Matches(listing) {
			found.Childless, listings = append(found.Childless, table), append(listings, listing)
		}
	}
	if found.Pieces, err = v.source.pieces(ctx, v.conn, listings...); err != nil {
		return found, err
	}
	if found.Sequences, err = v.source.Publisher.Sequences(ctx, v.conn); err != nil {
		return found, err
	}
	return found, described.Rollback(ctx)
}

func (s *Source) pieces(ctx context.Context, conn *pgx.Conn, unlisted ...lcr.Listing) ([]lcr.Piece, error) {
	listings, err := s.Publisher.Listings(ctx, conn)
	if err != nil {
		return nil, err
	}
	return Pieces(ctx, conn, s.Publisher.Wants, append(listings, unlisted...))
}

// Pieces returns the objects that go with some tables and a selection, which is everything if wants is nil.
func Pieces(ctx context.Context, conn *pgx.Conn, wants func(lcr.Listing) bool, listings []lcr.Listing) ([]lcr.Piece, error) {
	outline, err := ddl.ReadOutline(ctx, conn)
	if err != nil {
		return nil, err
	}
	if err := outline.ReadComments(ctx, conn); err != nil {
		return nil, err
	}
	choice := furniture.Choose(outline.Pieces, furniture.Foreseen(anyRoute{wants}, listings, nil))
	if err := outline.Define(ctx, conn, choice.Wanted()); err != nil {
		return nil, err
	}
	return choice.Relevant(), nil
}
