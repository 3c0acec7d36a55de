package apply

import (
	"context"
	"runtime"
)

// loaders is how many sessions write a load at once.
var loaders = min(max(runtime.GOMAXPROCS(0), 3), 4)

// pool lends sessions, opened on first use, to those who ask in the order that they ask.
type pool struct {
	open  func(context.Context) (Session, error)
	slots chan Session // nil stands for one not yet opened
}

func newPool(open func(context.Context) (Session, error)) *pool {
	p := &pool{open: open, slots: make(chan Session, loaders)}
	for range loaders {
		p.slots <- nil
	}
	return p
}

// use waits for a session and gives it to step, which start runs now or later.
// A session whose step fails is closed, since it may be inside a transaction.
func (p *pool) use(ctx context.Context, step Step, start func(func() error)) error {
	select {
	case session := <-p.slots:
		start(func() (err error) {
			defer func() { p.slots <- session }()
			if session == nil {
				if session, err = p.open(ctx); err != nil {
					return err
				}
			}
			if err = step(ctx, session); err != nil {
				session.Close()
				session = nil
			}
			return err
		})
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// run is use with the step run at once.
func (p *pool) run(ctx context.Context, step Step) (result error) {
	if err := p.use(ctx, step, func(work func() error) { result = work() }); err != nil {
		return err
	}
	return result
}

// close needs every session back.
func (p *pool) close() {
	for range loaders {
		if session := <-p.slots; session != nil {
			session.Close()
		}
	}
}
