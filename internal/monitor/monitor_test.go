package monitor

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

var testJob = Job{Program: "apply", Source: "prod", Target: "replica"}

// serve returns a function that asks a new server for a path, and reports whether it answered with a success.
func serve(t *testing.T, m *Monitor) func(path string) (string, bool) {
	listener, err := ListenNear(0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Serve(listener))
	return func(path string) (string, bool) {
		answer, err := Probe(t.Context(), listener.Addr().String(), path)
		return answer, err == nil
	}
}

func answering(err error) Survey {
	return func(ctx context.Context, report *Report) {
		report.Ask(ctx, Target, func(context.Context) error { return err })
	}
}

func TestReadiness(t *testing.T) {
	for want, c := range map[string]struct {
		reach   func(*Loop)
		failure error
		ready   bool
	}{
		"connecting":                 {reach: func(l *Loop) { l.StandingBy()(); l.Working()() }},
		"standby":                    {reach: func(l *Loop) { l.StandingBy() }, ready: true},
		"active":                     {reach: func(l *Loop) { l.StandingBy(); l.Working(); l.Working()() }, ready: true},
		"stopped":                    {reach: func(l *Loop) { l.Working(); l.Stop() }},
		"active, target unreachable": {reach: func(l *Loop) { l.Working() }, failure: errors.New("a secret")},
	} {
		m := New("shop", nil)
		c.reach(Of(m.Start(t.Context(), testJob, answering(c.failure))))
		get := serve(t, m)
		if answer, ready := get(ReadyPath); ready != c.ready || answer != "apply prod->replica: "+want+"\n" {
			t.Errorf("%s: ready is %t, with %q", want, ready, answer)
		}
		if _, healthy := get(HealthPath); !healthy {
			t.Errorf("%s: not healthy", want)
		}
	}
}

func TestASiteThatHangsIsAskedOnceAndHoldsUpNoScrape(t *testing.T) {
	var asked atomic.Int64
	m := New("shop", nil)
	Of(m.Start(t.Context(), testJob, func(ctx context.Context, _ *Report) { asked.Add(1); <-ctx.Done() })).Working()
	get := serve(t, m)
	var scraping sync.WaitGroup
	for range 10 {
		scraping.Go(func() {
			if answer, _ := get(MetricsPath); !strings.Contains(answer, `state="active",target="replica"} 1`) {
				t.Errorf("the scrape lacks the job's state:\n%s", answer)
			}
		})
	}
	if answer, ready := get(ReadyPath); ready {
		t.Errorf("ready, with %q", answer)
	}
	if scraping.Wait(); asked.Load() != 1 {
		t.Errorf("asked %d times", asked.Load())
	}
}

func TestOddAndRepeatedNamesCostNoSeries(t *testing.T) {
	m := New("shop", nil)
	Of(m.Start(t.Context(), testJob, func(_ context.Context, report *Report) {
		report.Set(LoadedRows, 1, "twice")
		report.Set(LoadedRows, 1, "twice")
		report.Set(LoadedRows, 2, "caf\xe9 \"x\"\n")
	})).Count(AppliedRows, 3, "\xff", "insert")
	answer, _ := serve(t, m)(MetricsPath)
	for _, want := range []string{`table="twice",target="replica"} 1`, `table="caf? \"x\"\n",target="replica"} 2`, `table="?",target="replica"} 3`} {
		if !strings.Contains(answer, want) {
			t.Errorf("%s is missing from:\n%s", want, answer)
		}
	}
}

func TestAStandbyDoesNotTellWhatItSawAtWork(t *testing.T) {
	m := New("shop", nil)
	loop, get := Of(m.Start(t.Context(), testJob, answering(nil))), serve(t, m)
	done := loop.Working()
	loop.Set(Unpublished, 1)
	atWork, _ := get(MetricsPath)
	done()
	if later, _ := get(MetricsPath); !strings.Contains(atWork, Unpublished.name) || strings.Contains(later, Unpublished.name) {
		t.Errorf("at work:\n%s\nlater:\n%s", atWork, later)
	}
}

func TestAnyNumberOfCopiesListenOnLoopback(t *testing.T) {
	port := 0
	for range portsEach + 2 {
		listener, err := ListenNear(port)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
		address := listener.Addr().(*net.TCPAddr)
		if !address.IP.IsLoopback() {
			t.Errorf("listening on %s", address)
		}
		if port == 0 {
			port = address.Port
		}
	}
}
