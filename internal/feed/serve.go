package feed

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"

	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/feed/registry"
	"github.com/millrace-db/millrace/internal/retry"
)

// ServeRegistry serves the schemas in Kafka until ctx ends. It waits for an address that is in use,
// as by another apply on this machine: any of them serves every feed's schemas.
func (t *Target) ServeRegistry(ctx context.Context, address string) error {
	log := zerolog.Ctx(ctx).With().Str("address", address).Logger()
	say := sync.OnceFunc(func() { log.Warn().Msg("serve_registry's address is in use: waiting for it") })
	return retry.Loop(ctx, func(ctx context.Context) error {
		schemas, err := registry.Open(ctx, t.Kafka)
		if err != nil {
			return err
		}
		defer schemas.Close()
		for {
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
			if err == nil {
				log.Info().Msg("serving the schema registry")
				return schemas.Serve(ctx, listener)
			}
			if !errors.Is(err, syscall.EADDRINUSE) {
				return retry.Stopf("serve_registry: %w; give an address of this machine", err)
			}
			say()
			if err := retry.Sleep(ctx, listenEvery); err != nil {
				return err
			}
		}
	})
}
