package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
)

// dump is pg_dump piped into psql. It makes a first copy and nothing more.
type dump struct{ *trial }

func installDump(context.Context, *rig, options) (replicator, error) {
	return func(_ context.Context, t *trial) (pipeline, error) { return dump{t}, nil }, nil
}

// awaitStreaming does all the work.
func (d dump) awaitStreaming(ctx context.Context) error {
	var readErrors, writeErrors bytes.Buffer
	read := exec.CommandContext(ctx, d.rig.source.Tool("pg_dump"), d.source.url)
	write := exec.CommandContext(ctx, d.rig.target.Tool("psql"), "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", d.target.url)
	script, err := read.StdoutPipe()
	if err != nil {
		return err
	}
	write.Stdin, read.Stderr, write.Stderr = script, &readErrors, &writeErrors
	if err := read.Start(); err != nil {
		return err
	}
	err = write.Run()
	script.Close() // If psql has failed, pg_dump must not wait for a reader.
	if err = errors.Join(err, read.Wait()); err != nil {
		return fmt.Errorf("pg_dump | psql: %w\n%s%s", err, &readErrors, &writeErrors)
	}
	return nil
}

func (dump) start(context.Context) error   { return nil }
func (dump) stop(context.Context) error    { return nil }
func (dump) failure(context.Context) error { return nil }
func (dump) usage() usage                  { return nil }
func (dump) remove(context.Context) error  { return nil }
