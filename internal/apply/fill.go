package apply

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/loads"
)

// stallCheck is how long a load may bring nothing before we ask whether its chunks are lost.
const stallCheck = 2 * time.Second

// intake is one table's way through a load.
type intake struct {
	*Table
	tally lcr.Tally
	seen  map[int64]bool // chunk indexes
	// copied is wholly free when every chunk so far is in the target.
	copied *semaphore.Weighted
}

// filling is one load being written to the target.
type filling struct {
	*tenure
	markers *markers
	load    *loads.Load
	pool    *pool
	group   *errgroup.Group
	open    map[lcr.TableID]*intake
	read    []int64 // the chunks' offsets so far
}

// fill writes tables' chunks as they come. A table that the load gives up on stays loading, for the next.
func (t *tenure) fill(ctx context.Context, m *markers, load *loads.Load, tables []*Table) error {
	sessions := newPool(t.lease)
	defer sessions.close()
	group, ctx := errgroup.WithContext(ctx)
	f := &filling{tenure: t, markers: m, load: load, pool: sessions, group: group, open: map[lcr.TableID]*intake{}, read: load.Chunks}
	group.Go(func() error {
		for _, table := range tables {
			if err := sessions.run(ctx, f.provide(table)); err != nil {
				return err
			}
			f.open[table.ID] = &intake{Table: table, seen: map[int64]bool{}, copied: semaphore.NewWeighted(math.MaxInt64)}
		}
		return f.receive(ctx)
	})
	return group.Wait()
}

func (f *filling) provide(table *Table) Step {
	return func(ctx context.Context, session Session) error {
		definition := f.load.Definition(table.ID)
		table.Name, table.Phase, table.Rows = definition.Name, Loading, 0
		table.LoadedAt, table.From, table.Hint = f.load.LSN, f.load.LSN, f.load.Trail
		if err := session.Provide(ctx, table, definition); err != nil {
			return err
		}
		return session.Commit(ctx, nil, false)
	}
}

func (f *filling) receive(ctx context.Context) error {
	reader, err := f.topics.ReadChunks(f.load.Chunks)
	if err != nil {
		return err
	}
	reading, stop := context.WithCancel(ctx)
	defer stop()
	chunks := deliver(reading, reader)
	f.settleAll(ctx)
	for len(f.open) > 0 && err == nil {
		select {
		case next := <-chunks:
			if chunk, ok := next.value.(*lcr.Chunk); ok {
				err = f.accept(ctx, chunk)
			} else {
				err = next.err
			}
			if f.read = next.offsets; f.Buffer != nil {
				f.Buffer.Loaded(f.read)
			}
		case next := <-f.markers.arrived:
			f.markers.Add(next.value)
			if end, ok := next.value.(*lcr.End); ok {
				f.settle(ctx, f.open[end.Table])
			} else {
				f.settleAll(ctx)
			}
			err = next.err
		case <-time.After(stallCheck):
			err = f.stalled(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// accept starts a chunk's copy. It waits for a free session, which is what holds back the reading.
func (f *filling) accept(ctx context.Context, chunk *lcr.Chunk) error {
	in := f.open[chunk.Table]
	if in == nil || chunk.Load != f.load.Load || in.seen[chunk.Index] {
		return nil
	}
	in.seen[chunk.Index] = true
	in.tally.Add(chunk)
	copyChunk := func(ctx context.Context, session Session) error {
		if err := session.Copy(ctx, in.Table, chunk); err != nil {
			return fmt.Errorf("load %s: %w", in.Name, err)
		}
		in.copied.Release(1)
		return nil
	}
	// A copy that fails keeps its share, so the table is never finished.
	if err := in.copied.Acquire(ctx, 1); err != nil {
		return err
	}
	if err := f.pool.use(ctx, copyChunk, f.group.Go); err != nil {
		return err
	}
	f.settle(ctx, in)
	return nil
}

func (f *filling) settleAll(ctx context.Context) {
	for _, in := range f.open {
		f.settle(ctx, in)
	}
}

// settle closes a table's intake if no further chunk can come.
func (f *filling) settle(ctx context.Context, in *intake) {
	if in == nil {
		return
	}
	switch end := f.load.Ends[in.ID]; {
	case f.load.Abandoned(in.ID):
		delete(f.open, in.ID)
	case end == nil || in.tally.Chunks < end.Chunks:
	case in.tally != end.Tally:
		f.reject(ctx, in, "its rows do not match the load's count and checksum")
	default:
		delete(f.open, in.ID)
		f.group.Go(func() error { return f.finish(ctx, in) })
	}
}

func (f *filling) reject(ctx context.Context, in *intake, why string) {
	zerolog.Ctx(ctx).Warn().Stringer("table", in.Name).Msg("the table will be loaded again: " + why)
	delete(f.open, in.ID)
	in.reloadFrom(f.load.LSN.Next())
}

// stalled gives up on ended tables whose chunks Kafka has lost, and asks again for the others in case snapshot has died.
func (f *filling) stalled(ctx context.Context) error {
	_, partitions, err := f.topics.LoadExtents(ctx)
	if err != nil {
		return err
	}
	for i, extent := range partitions {
		if max(f.read[i], extent.First) < extent.End {
			return nil
		}
	}
	request := new(lcr.Request)
	for _, in := range f.open {
		if f.load.Ends[in.ID] != nil {
			f.reject(ctx, in, "Kafka has lost some of its rows")
		} else {
			request.Tables = append(request.Tables, in.need())
		}
	}
	return f.markers.send(ctx, request)
}

// finish indexes a table once its rows are in, and marks it loaded.
func (f *filling) finish(ctx context.Context, in *intake) error {
	if err := in.copied.Acquire(ctx, math.MaxInt64); err != nil {
		return err
	}
	indexing, indexCtx := errgroup.WithContext(ctx)
	for _, step := range f.Target.Indexing(in.Table) {
		indexing.Go(func() error { return f.pool.run(indexCtx, step) })
	}
	if err := indexing.Wait(); err != nil {
		return fmt.Errorf("index %s: %w", in.Name, err)
	}
	return f.pool.run(ctx, func(ctx context.Context, session Session) error {
		if err := session.Finish(ctx, in.Table); err != nil {
			return fmt.Errorf("finish %s: %w", in.Name, err)
		}
		in.Phase, in.Rows = CatchingUp, in.tally.Rows
		if err := session.Save(ctx, in.Table); err != nil {
			return err
		}
		zerolog.Ctx(ctx).Debug().Stringer("table", in.Name).Int64("rows", in.Rows).Msg("loaded")
		return session.Commit(ctx, nil, false)
	})
}
