package main

import (
	"context"
	"fmt"
)

const (
	// keptOrders drops one order in a thousand, so the route has next to no less to write.
	keptOrders = "customer_id > 100 AND status <> 'cancelled'"
	maskKey    = "a key for the benchmark and nothing else"
)

var orderRules = &routeRules{
	config: fmt.Sprintf(`    mask_key: %q
    rules:
      - {table: public.orders, where: %q, rename: {price: amount}, mask: {note: hash}}
`, maskKey, keptOrders),
	subset:    keptOrders,
	sourceRow: "id, customer_id, sku, quantity, price, status, encode(hmac(note, '" + maskKey + "', 'sha256'), 'hex'), placed_at, updated_at",
	targetRow: "id, customer_id, sku, quantity, amount, status, note, placed_at, updated_at",
}

// routeRules is rules for the orders, and the same said in SQL.
type routeRules struct {
	config               string // further keys of the route
	subset               string
	sourceRow, targetRow string // expressions that must agree
}

// narrow makes a query on the source see only the orders that the rules keep.
func (r *routeRules) narrow(query string) string {
	if r == nil {
		return query
	}
	return fmt.Sprintf("WITH orders AS NOT MATERIALIZED (SELECT * FROM orders WHERE %s) %s", r.subset, query)
}

// verify has the source work out what the target must hold.
func (r *routeRules) verify(ctx context.Context, t *trial) error {
	const digest = "SELECT format('%%s rows with the checksum %%s', count(*), sum(hashtextextended(ROW(%s)::text, 0))) FROM orders"
	if err := t.source.run(ctx, "CREATE EXTENSION pgcrypto"); err != nil {
		return err
	}
	var want, got string
	if err := t.source.QueryRow(ctx, r.narrow(fmt.Sprintf(digest, r.sourceRow))).Scan(&want); err != nil {
		return fmt.Errorf("apply the rules in the source: %w", err)
	}
	if err := t.target.QueryRow(ctx, fmt.Sprintf(digest, r.targetRow)).Scan(&got); err != nil {
		return fmt.Errorf("read the target: %w", err)
	}
	if got != want {
		return fmt.Errorf("the target has %s, but the rules give %s", got, want)
	}
	return nil
}

// measureRules times the first copy of the orders, and then a backlog of them.
func measureRules(ctx context.Context, t *trial) (measurement, error) {
	load, err := measureLoad(ctx, t)
	if err != nil {
		return measurement{}, err
	}
	if err := t.pipeline.awaitStreaming(ctx); err != nil {
		return measurement{}, err
	}
	if err := t.stop(ctx); err != nil {
		return measurement{}, err
	}
	backlog, err := measureBacklog(ctx, t, ordersBacklog(t))
	if err != nil {
		return measurement{}, err
	}
	return measurement{
		timings: []timing{{label: "load", value: load.timings[0].value}, {label: "backlog", value: backlog.timings[0].value}},
		usage:   backlog.usage.plus(load.usage),
	}, nil
}
