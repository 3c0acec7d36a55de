package e2e

import (
	"fmt"
	"math"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-db/millrace/internal/monitor"
	"github.com/millrace-db/millrace/internal/sandbox"
)

// tool returns the command line of a program that `scripts/install component` brings.
func tool(t *testing.T, component, program string, args ...string) *exec.Cmd {
	t.Helper()
	dir, err := sandbox.FindInstalled(component)
	must(t, err)
	return exec.CommandContext(t.Context(), filepath.Join(dir, "bin", program), args...)
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := tool(t, "promtool", "promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("promtool %s: %v\n%s", args, err, output)
	}
}

// address returns where the program says that it serves its health and metrics.
func (p *program) address() string {
	p.t.Helper()
	p.awaitOutput("serving health and metrics")
	return regexp.MustCompile(`"address":"([^"]+)"`).FindStringSubmatch(p.Output())[1]
}

func (p *program) scrape() string {
	p.t.Helper()
	metrics, err := monitor.Probe(p.t.Context(), p.address(), monitor.MetricsPath)
	must(p.t, err)
	return metrics
}

// metric adds up the series of a name that have all of labels. Without any it is NaN, which meets no condition.
func (p *program) metric(name string, labels ...string) float64 {
	p.t.Helper()
	sum, found := 0.0, false
series:
	for line := range strings.Lines(p.scrape()) {
		for _, part := range append([]string{"millrace_" + name + "{"}, labels...) {
			if !strings.Contains(line, part) {
				continue series
			}
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
		must(p.t, err)
		sum, found = sum+value, true
	}
	if !found {
		return math.NaN()
	}
	return sum
}

func (p *program) awaitMetric(want float64, name string, labels ...string) {
	p.t.Helper()
	eventually(p.t, fmt.Sprint(name, labels, " is ", want), func() bool { return p.metric(name, labels...) == want })
}

func (p *program) awaitMetricAbove(floor float64, name string, labels ...string) {
	p.t.Helper()
	eventually(p.t, fmt.Sprint(name, labels, " is above ", floor), func() bool { return p.metric(name, labels...) > floor })
}

func (p *program) awaitReadiness(ready bool, phrase string) {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("%s says %q, and ready is %t", p.command, phrase, ready), func() bool {
		answer, err := monitor.Probe(p.t.Context(), p.address(), monitor.ReadyPath)
		return (err == nil) == ready && strings.Contains(answer, phrase)
	})
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "config", "--lint-fatal", "../deploy/prometheus.yml")
	promtool(t, "", "test", "rules", "../deploy/alerts_test.yml")
}

func TestMetricsFollowALoadAndAnOutage(t *testing.T) {
	const items, sales = `table="public.items"`, `table="public.sales"`
	s := newest(t)
	p := newPipeline(t, s.newShop(t), s.private(t).newDatabase(t))
	release := p.holdCopy("sales")
	p.start("capture", "snapshot")
	direct := p.urls["prod"]
	p.urls["prod"] = s.URL("out_of_reach_of_apply")
	p.start("apply")
	p.urls["prod"] = direct
	capture, snapshot, apply := p.running["capture"], p.running["snapshot"], p.running["apply"]

	apply.awaitMetric(1, "table_state", sales, `state="loading"`)
	apply.awaitMetric(0, "table_load_progress_ratio", sales)
	snapshot.awaitReadiness(true, "snapshot prod: active")
	release()
	p.requireStreaming()
	apply.awaitMetric(2, "table_load_progress_ratio")
	apply.awaitMetric(100, "table_loaded_rows", items)
	snapshot.awaitMetricAbove(99, "snapshot_rows_total", items)
	snapshot.awaitReadiness(true, "snapshot prod: standby")
	apply.awaitMetric(10, "applied_rows_total", items, `operation="update"`)
	apply.awaitReadiness(true, "apply prod->replica: active")
	capture.awaitMetricAbove(0, "captured_bytes_total")
	capture.awaitMetricAbove(0, "source_log_retained_bytes")
	snapshot.awaitMetricAbove(0, "source_log_retained_bytes")
	capture.awaitMetric(0, "source_has_unpublished_tables")
	p.launch("capture").awaitReadiness(true, "capture prod: standby")
	for _, program := range p.running {
		promtool(t, program.scrape(), "check", "metrics")
		p.requireNoPassword("the metrics of "+program.command, program.scrape())
	}

	limits := []kadm.AlterConfig{{Name: "retention.ms", Value: new("3600000")}, {Name: "retention.bytes", Value: new("1000000000")}}
	_, err := kadm.NewClient(p.kafkaClient()).AlterTopicConfigs(t.Context(), limits, p.topic("trail"))
	must(t, err)
	apply.awaitMetric(3600, "trail_retention_seconds")
	must(t, p.target.server.Shutdown())
	p.source.sell()
	apply.awaitReadiness(false, "target unreachable")
	apply.awaitMetricAbove(0, "retries_total")
	apply.awaitMetricAbove(0, "route_lag_bytes")
	apply.awaitMetricAbove(1, "route_lag_seconds")
	eventually(t, "the headroom shrinks", func() bool { return apply.metric("trail_headroom_seconds") < 3599 })

	must(t, p.target.server.Start(t.Context()))
	apply.awaitReadiness(true, "active")
	apply.awaitMetric(20, "applied_rows_total", sales, `operation="insert"`)
	p.expire(p.topic("trail"))
	eventually(t, "the limit in bytes counts", func() bool { return apply.metric("trail_retention_seconds") < 3600 })
}

func TestMetricsOfAFeed(t *testing.T) {
	p := newFeedPipeline(t, newest(t).newShop(t), settings{"format": "json"})
	p.startAll()
	p.wait()
	p.source.sell()
	apply := p.running["apply"]
	apply.awaitMetric(20, "applied_rows_total")
	apply.awaitMetric(2, "table_state", `state="streaming"`)
	apply.awaitMetricAbove(0, "trail_headroom_seconds")
	apply.awaitReadiness(true, "apply prod->lake: active")
}

func TestMetricsCountOnlyWhatIsCommitted(t *testing.T) {
	s := newest(t)
	p := shopPipeline(t, s)
	p.routes[0]["on_error"] = "queue"
	overwriting, stopping := s.newDatabase(t), s.newDatabase(t)
	p.addRoute("prod", "overwriting", overwriting)
	p.routes[1]["on_error"] = "overwrite"
	p.addRoute("prod", "stopping", stopping)
	p.start(allInOne)
	p.wait()
	for _, target := range []*database{p.target, overwriting, stopping} {
		// The first commit of a sale fails as a passing fault would, after its rows are written.
		target.sql(`DELETE FROM items WHERE id = 50; CREATE SEQUENCE commits;
			CREATE FUNCTION fail_once() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
				IF nextval('public.commits') = 1 THEN RAISE serialization_failure; END IF; RETURN NULL; END $$;
			CREATE CONSTRAINT TRIGGER fail_once AFTER INSERT ON sales INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fail_once();
			ALTER TABLE sales ENABLE ALWAYS TRIGGER fail_once`)
	}
	p.source.sell()
	p.source.sql("UPDATE items SET stock = 0 WHERE id IN (50, 51)")
	p.source.sql("DELETE FROM items WHERE id = 99")

	run := p.running[allInOne]
	for target, want := range map[string]struct {
		rows    float64
		outcome string
	}{"replica": {21, "parked"}, "overwriting": {23, "overwritten"}, "stopping": {20, "refused"}} {
		route := fmt.Sprintf("target=%q", target)
		run.awaitMetricAbove(0, "apply_errors_total", route, `table="public.items"`, `kind="missing row"`, fmt.Sprintf("outcome=%q", want.outcome))
		run.awaitMetric(want.rows, "applied_rows_total", route)
		run.awaitMetricAbove(0, "retries_total", route)
	}
	run.awaitMetric(1, "route_parked_transactions")
	run.awaitMetric(1, "route_stopped")
	run.awaitReadiness(false, "apply prod->stopping: stopped")
}

func TestListenFlag(t *testing.T) {
	p := shopPipeline(t, newest(t))
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	requireMentions(t, p.launch("apply --listen "+taken.Addr().String()).requireExit(1), "give --listen another address")
	requireMentions(t, p.launch("apply --listen 9710").requireExit(2), "127.0.0.1:9710")
	requireMentions(t, p.launch("millrace health").requireExit(2), "MILLRACE_LISTEN")
}
