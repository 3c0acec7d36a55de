package session

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Host is one of the servers that a URL names.
type Host struct {
	Address string
	config  *pgx.ConnConfig
}

// Hosts returns the servers of a URL, each with the pinned settings and then each of extra.
func Hosts(url string, extra ...Settings) ([]Host, error) {
	config, err := Config(url, extra...)
	if err != nil {
		return nil, err
	}
	var hosts []Host
	// One host may be listed twice running, with TLS and without.
	for _, way := range slices.Insert(config.Fallbacks, 0, &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}) {
		address := net.JoinHostPort(way.Host, strconv.Itoa(int(way.Port)))
		if n := len(hosts); n > 0 && hosts[n-1].Address == address {
			hosts[n-1].config.Fallbacks = append(hosts[n-1].config.Fallbacks, way)
			continue
		}
		own := config.Copy()
		own.Host, own.Port, own.TLSConfig, own.Fallbacks = way.Host, way.Port, way.TLSConfig, nil
		hosts = append(hosts, Host{address, own})
	}
	return hosts, nil
}

// Connect opens a connection to this host, be it a primary or a standby.
func (h Host) Connect(ctx context.Context) (*pgx.Conn, error) {
	config := h.config.Copy()
	config.ValidateConnect = nil
	return pgx.ConnectConfig(ctx, config)
}

// lastPrimary remembers, by URL, which of its hosts last took a connection. Otherwise a dead
// host would cost every connection a timeout, and a deposed one that came back would be preferred.
var lastPrimary sync.Map

// connectPrimary opens a connection to the one host of a URL, or to that of several which is not a standby.
func connectPrimary[Conn any](url string, extra []Settings, open func(*pgx.ConnConfig) (Conn, error)) (conn Conn, err error) {
	hosts, err := Hosts(url, extra...)
	if err != nil {
		return conn, err
	}
	if len(hosts) == 1 {
		return open(hosts[0].config)
	}
	remembered, _ := lastPrimary.Load(url)
	first, _ := remembered.(int)
	var failures error
	for i := range hosts {
		at := (first + i) % len(hosts)
		hosts[at].config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
		if conn, err = open(hosts[at].config); err == nil {
			lastPrimary.Store(url, at)
			return conn, nil
		}
		failures = errors.Join(failures, err)
	}
	return conn, failures
}
