package pipeline

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/compare"
	"github.com/millrace-db/millrace/internal/config"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/postgres/target"
)

// anyTarget is a database or a feed, as the loops see it.
type anyTarget interface {
	apply.Target
	compare.Target
}

func (p *Pipeline) anyTarget(route config.Route) anyTarget {
	if p.isFeed(route) {
		return p.feed(route)
	}
	return p.target(route)
}

// link is a command's connection to a database or a feed.
type link interface {
	status(ctx context.Context) (target.Status, error)
	Order(ctx context.Context, orders []apply.Order) error
	// RequireStopped returns a final error if a process holds the route.
	RequireStopped(ctx context.Context) error
	Teardown(ctx context.Context) error
	Close()
}

func (p *Pipeline) link(ctx context.Context, route config.Route) (link, error) {
	if p.isFeed(route) {
		l, err := p.feed(route).Connect()
		return feedLink{l}, err
	}
	t := p.target(route)
	conn, err := t.Connect(ctx)
	return databaseLink{t, conn}, err
}

func (p *Pipeline) onLink(ctx context.Context, route config.Route, work func(link) error) error {
	l, err := p.link(ctx, route)
	if err != nil {
		return err
	}
	defer l.Close()
	return work(l)
}

type databaseLink struct {
	target *target.Target
	conn   *pgx.Conn
}

func (l databaseLink) status(ctx context.Context) (target.Status, error) {
	return l.target.ReadStatus(ctx, l.conn)
}

func (l databaseLink) Order(ctx context.Context, orders []apply.Order) error {
	return l.target.Order(ctx, l.conn, orders)
}

func (l databaseLink) RequireStopped(ctx context.Context) error {
	return l.target.RequireStopped(ctx, l.conn)
}

func (l databaseLink) Teardown(ctx context.Context) error { return l.target.Teardown(ctx, l.conn) }

func (l databaseLink) Close() { session.Close(l.conn) }
