package monitor

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
)

const (
	// A report this young answers a request by itself, so that no caller can flood a site.
	reportFresh = time.Second
	// A request waits this long for a new report, and then makes do with one no older than reportStale.
	reportWait  = 2 * time.Second
	reportStale = 2 * time.Minute
	// askTimeout is how long a dependency may take to count as reachable.
	askTimeout = 10 * time.Second
)

// Survey asks what a loop depends on, through Report.Ask. One loop's surveys never overlap.
type Survey func(context.Context, *Report)

// Dependency is something that a loop cannot work without.
type Dependency string

// The dependencies, as the label has them.
const (
	Source Dependency = "source"
	Target Dependency = "target"
	Kafka  Dependency = "kafka"
)

// Report is what one Survey has found.
type Report struct {
	loop        *Loop
	samples     []prometheus.Metric
	unreachable []Dependency
	causes      map[string]error // by what could not be found out
	endedAt     time.Time
}

// Ask puts a question to a dependency, and records whether it answered.
func (r *Report) Ask(ctx context.Context, whom Dependency, question func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	err := question(ctx)
	if r.Set(reachable, One(err == nil), string(whom)); err != nil {
		r.unreachable = append(r.unreachable, whom)
		r.Omit("an answer from "+string(whom), err)
	}
}

// Set gives a gauge its value for this report.
func (r *Report) Set(g *Gauge, value float64, labels ...string) {
	r.samples = append(r.samples, r.loop.monitor.sample(r.loop.job, g, value, labels...))
}

// Omit says why the report lacks something. That is logged once, however many reports in a row lack it.
func (r *Report) Omit(what string, cause error) { r.causes[what] = cause }

// surveyor runs a loop's Survey on demand. However long a site hangs, it has one survey under way at most.
type surveyor struct {
	loop   *Loop
	ctx    context.Context
	survey Survey

	mu       sync.Mutex
	last     Report
	underWay chan struct{} // closed at its end; nil if there is none
}

// latest returns nil if no recent survey has ended.
func (s *surveyor) latest() *Report {
	if ended := s.refresh(); ended != nil {
		select {
		case <-ended:
		case <-time.After(reportWait):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.last.endedAt) > reportStale {
		return nil
	}
	return new(s.last)
}

// refresh returns nil if the last report is fresh.
func (s *surveyor) refresh() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.underWay == nil && time.Since(s.last.endedAt) > reportFresh {
		s.underWay = make(chan struct{})
		go s.run()
	}
	return s.underWay
}

func (s *surveyor) run() {
	report := Report{loop: s.loop, causes: map[string]error{}}
	s.survey(s.ctx, &report)
	report.endedAt = time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	for what, cause := range report.causes {
		if s.last.causes[what] == nil && s.ctx.Err() == nil {
			zerolog.Ctx(s.ctx).Warn().Err(cause).Msg("the metrics lack " + what)
		}
	}
	close(s.underWay)
	s.last, s.underWay = report, nil
}
