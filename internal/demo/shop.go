package demo

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

const (
	// journal starts with a row for each order, and gains one with each transaction.
	journal = "public.journal"
	// tradeEvery leaves a small machine room for two servers and the pipeline.
	tradeEvery = time.Millisecond
	lookEvery  = 200 * time.Microsecond
)

//go:embed shop.sql
var shopSQL string

// shop is the application: it writes to the source, and knows nothing of Millrace.
type shop struct {
	url       string
	committed atomic.Int64
}

func connected(ctx context.Context, url string, work func(*pgx.Conn) error) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer session.Close(conn)
	return work(conn)
}

func (s *shop) build(ctx context.Context, orders int) error {
	return connected(ctx, s.url, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, strings.ReplaceAll(shopSQL, ":orders", strconv.Itoa(orders)))
		return err
	})
}

// trade commits transactions until closing is closed. It finishes the last one, so that the count is exact.
func (s *shop) trade(ctx context.Context, closing <-chan struct{}) error {
	return connected(ctx, s.url, func(conn *pgx.Conn) error {
		for ticks := time.Tick(tradeEvery); ; {
			select {
			case <-closing:
				return nil
			case <-ticks:
			}
			if _, err := conn.Exec(ctx, "SELECT trade()"); err != nil {
				return fmt.Errorf("writing to the shop: %w", err)
			}
			s.committed.Add(1)
		}
	})
}

// timeSale commits an order on the source, and returns how much later a query on the target finds it.
func (s *shop) timeSale(ctx context.Context, source, target *pgx.Conn) (time.Duration, error) {
	var order int64
	if err := source.QueryRow(ctx, "SELECT sell()").Scan(&order); err != nil {
		return 0, err
	}
	committedAt := time.Now()
	s.committed.Add(1)
	err := retry.Until(ctx, lookEvery, func() (found bool, err error) {
		err = target.QueryRow(ctx, "SELECT EXISTS (SELECT FROM orders WHERE id = $1)", order).Scan(&found)
		return found, err
	})
	return time.Since(committedAt), err
}
