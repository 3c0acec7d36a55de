package pipeline

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-db/millrace/internal/config"
	"github.com/millrace-db/millrace/internal/feed"
	"github.com/millrace-db/millrace/internal/finding"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/source"
	"github.com/millrace-db/millrace/internal/postgres/target"
)

func (p *Pipeline) isFeed(route config.Route) bool { return p.config.Sites[route.To].Feed != nil }

func (p *Pipeline) feed(route config.Route) *feed.Target {
	t := &feed.Target{Settings: p.config.Sites[route.To].Feed.Settings, Kafka: p.routeAddress(route), Site: route.To}
	t.Database = p.config.Sites[route.From].Database()
	for _, site := range p.config.Sources() {
		t.Reserved = append(t.Reserved, p.address(site).Names()...)
	}
	for name, site := range p.config.Sites {
		if site.Feed != nil {
			t.Reserved = append(t.Reserved, (&feed.Target{Kafka: t.Kafka, Site: name}).OwnTopic().Name)
		}
	}
	return t
}

type feedLink struct{ *feed.Link }

func (l feedLink) status(ctx context.Context) (target.Status, error) {
	status, err := l.ReadStatus(ctx)
	return target.Status{State: status.State, Stopped: status.Stopped, Running: status.Running}, err
}

func (p *Pipeline) onFeed(route config.Route, work func(*feed.Link) error) error {
	l, err := p.feed(route).Connect()
	if err != nil {
		return err
	}
	defer l.Close()
	return work(l)
}

// besideRegistry runs a route, and for as long serves its registry if it has one to serve.
func (p *Pipeline) besideRegistry(ctx context.Context, route config.Route, run func(context.Context) error) error {
	if !p.isFeed(route) || p.config.Sites[route.To].Feed.ServeRegistry == "" {
		return run(ctx)
	}
	group, ctx := errgroup.WithContext(ctx)
	serving, stop := context.WithCancel(ctx)
	group.Go(func() error { return p.feed(route).ServeRegistry(serving, p.config.Sites[route.To].Feed.ServeRegistry) })
	group.Go(func() error {
		defer stop()
		return run(ctx)
	})
	return group.Wait()
}

func (p *Pipeline) prepareFeeds(ctx context.Context, site string) error {
	for _, route := range p.routesFrom(site) {
		if p.isFeed(route) {
			if err := p.onFeed(route, func(l *feed.Link) error { return l.Prepare(ctx) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Pipeline) checkFeed(ctx context.Context, route config.Route, tables []lcr.Listing) (findings []finding.Finding, err error) {
	tables = slices.DeleteFunc(slices.Clone(tables), func(table lcr.Listing) bool { return !route.Tables.Matches(table) })
	var definitions []lcr.Table
	if len(tables) > 0 {
		err = p.source(route.From).With(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
			definitions, err = source.Describe(ctx, conn, tables)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	var shapes []*lcr.Table
	byID := listingsByID(tables)
	for _, definition := range definitions {
		definition.FullOldRows = true // The source may not be prepared yet. Whether the rules can work is vetRules's question.
		if plan, err := route.Shaping.Plan(byID[definition.ID], &definition, route.From); err == nil {
			shapes = append(shapes, plan.Target)
		}
	}
	err = p.onFeed(route, func(l *feed.Link) (err error) {
		findings, err = l.Check(ctx, shapes, route.Instantiate != config.InstantiateObjects)
		return err
	})
	return findings, err
}
