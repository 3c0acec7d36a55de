// Package demo replicates a busy shop between two throwaway servers, and tells what happens.
package demo

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/millrace-db/millrace/internal/config"
	"github.com/millrace-db/millrace/internal/pipeline"
	"github.com/millrace-db/millrace/internal/progress"
	"github.com/millrace-db/millrace/internal/sandbox"
)

var errInterrupted = errors.New("the demo was interrupted; its servers and files are removed")

// Demo is one showing.
type Demo struct {
	Console *progress.Console
	Orders  int // that the shop starts with; each is four rows
	Seconds int // for which the lag is shown

	shop      shop
	targetURL string
	pipeline  *pipeline.Pipeline
}

// Run returns nil if the target ends equal to the source. It leaves nothing behind, however it ends.
func (d *Demo) Run(ctx context.Context) error {
	if _, err := sandbox.FindPostgres(0); err != nil {
		return err
	}
	d.say("Millrace copies a database while it is being written to, and then keeps the copy in step.")
	if err := d.onServers(ctx); ctx.Err() != nil {
		return errInterrupted
	} else if err != nil {
		return err
	}
	d.say("\nThe servers and their files are removed. To do the same with your own databases:\n")
	d.say("   millrace run --from postgres://app@prod/shop --to postgres://app@replica/shop")
	return nil
}

func (d *Demo) onServers(ctx context.Context) error {
	d.say("\n1. Start two throwaway PostgreSQL servers")
	for _, url := range []*string{&d.shop.url, &d.targetURL} {
		server, err := sandbox.StartPostgres(ctx, sandbox.PostgresOptions{})
		if err != nil {
			return err
		}
		defer server.Close()
		if *url, err = server.CreateDatabase(ctx, "shop"); err != nil {
			return err
		}
	}
	d.say("   The target is empty. The source gets a flour shop with %d orders.", d.Orders)
	if err := d.shop.build(ctx, d.Orders); err != nil {
		return err
	}
	c, err := config.FromURLs(d.shop.url, d.targetURL)
	if err != nil {
		return err
	}
	d.pipeline = pipeline.New(c, d.Console)
	return d.replicate(ctx)
}

// replicate runs the shop, the pipeline and the story side by side. The first failure ends all three.
func (d *Demo) replicate(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	running, stopPipeline := context.WithCancel(ctx)
	defer stopPipeline()
	closing := make(chan struct{})
	var trading sync.WaitGroup
	trading.Add(1)
	group.Go(func() error {
		defer trading.Done()
		return d.shop.trade(ctx, closing)
	})
	d.say("   The shop is open: it sells, ships and cancels orders from now until step 5.")

	d.say("\n2. Create the tables on the target and copy them, through a Kafka broker inside this process")
	began := time.Now()
	group.Go(func() error { return d.pipeline.Run(running) })
	group.Go(func() error {
		defer stopPipeline()
		if err := d.showHandOver(ctx, began); err != nil {
			return err
		}
		if err := d.showLag(ctx); err != nil {
			return err
		}
		close(closing)
		trading.Wait()
		return d.showProof(ctx)
	})
	return group.Wait()
}

// say prints a line, with thousands separated.
func (d *Demo) say(format string, args ...any) {
	_, _ = d.Console.Write([]byte(message.NewPrinter(language.English).Sprintf(format+"\n", args...))) // The exit code still tells.
}
