package e2e

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-db/millrace/internal/retry"
	"github.com/millrace-db/millrace/internal/sandbox"
)

var (
	//go:embed testdata/branch.sql
	branchSchema string
	//go:embed testdata/arrivals.sql
	arrivalsSchema string
)

// client is a connection that outlasts its server's crashes. It is safe for concurrent use.
type client struct {
	url  string
	mu   sync.Mutex
	conn *pgx.Conn
}

// do tries until the server has answered, so work may be done twice.
func (c *client) do(ctx context.Context, work func(*pgx.Conn) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return retry.Until(ctx, 50*time.Millisecond, func() (_ bool, err error) {
		if c.conn == nil || c.conn.IsClosed() {
			c.conn, err = pgx.Connect(ctx, c.url)
		}
		if err == nil {
			err = work(c.conn)
		}
		if retry.IsFinal(err) {
			return true, err
		}
		return err == nil, nil
	})
}

func ask[T any](ctx context.Context, c *client, query string, args ...any) (answer T, err error) {
	err = c.do(ctx, func(conn *pgx.Conn) error { return conn.QueryRow(ctx, query, args...).Scan(&answer) })
	return answer, err
}

func (d *database) newClient() *client {
	c := &client{url: d.url}
	d.t.Cleanup(func() {
		if c.conn != nil {
			c.conn.Close(context.Background())
		}
	})
	return c
}

// repeat calls step at every interval until it fails, or until stop is closed.
func repeat(ctx context.Context, stop <-chan struct{}, interval time.Duration, step func() error) error {
	return retry.Until(ctx, interval, func() (bool, error) {
		select {
		case <-stop:
			return true, nil
		default:
			return false, step()
		}
	})
}

// runBranch has two tellers deal and a clerk do chores, until stop is closed.
func runBranch(ctx context.Context, stop <-chan struct{}, source *database, seed uint64) error {
	group, ctx := errgroup.WithContext(ctx)
	for i, work := range []struct {
		call  string
		pause time.Duration
	}{
		{"CALL workload.deal(1, $1)", 40 * time.Millisecond},
		{"CALL workload.deal(2, $1)", 40 * time.Millisecond},
		{"CALL workload.chore($1)", 100 * time.Millisecond},
	} {
		worker, dice := source.newClient(), rand.New(rand.NewPCG(seed, uint64(i)))
		throw := func(conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, work.call, dice.Int32())
			return err
		}
		group.Go(func() error { return repeat(ctx, stop, work.pause, func() error { return worker.do(ctx, throw) }) })
	}
	return group.Wait()
}

const receiptsStream = "SELECT EXISTS (SELECT FROM millrace.tables WHERE table_name = 'receipts' AND state = 'streaming')"

// flawsQuery is one statement, so that it sees one state. It returns what is wrong with that.
const flawsQuery = `SELECT concat_ws('; ',
	(SELECT format('%s accounts hold %s, and the tellers %s', count(*), sum(balance), cash) FROM accounts, (SELECT sum(cash) cash FROM tellers) t
		GROUP BY cash HAVING count(*) <> 1000 OR sum(balance) + cash <> 0),
	(SELECT string_agg(format('teller %s has done %s deals, but the transfers end at %s and the journal at %s', id, done, transferred, noted), '; ')
		FROM tellers, LATERAL (SELECT coalesce(max(deal), 0) transferred FROM transfers WHERE teller = id) t,
			LATERAL (SELECT coalesce(max(deal), 0) noted FROM journal WHERE teller = id) j
		WHERE done <> transferred OR done <> noted),
	(SELECT string_agg(format('teller %s has done %s deals, and has %s receipts from %s to %s', id, done, n, first, last), '; ')
		FROM tellers, LATERAL (SELECT count(*) n, coalesce(min(deal), 1) first, coalesce(max(deal), 0) last FROM receipts WHERE teller = id) r
		WHERE (last <> done OR n <> last - first + 1) AND (` + receiptsStream + `)),
	(SELECT 'the clocks differ' FROM clocks HAVING min(tick) <> max(tick)))`

// ledger audits one target of a branch.
type ledger struct {
	*database
	site   string
	client *client
	loaded map[string]string // each table's instantiation LSN when the audit began
	reads  int
}

// openLedger begins the audit of a target that streams, before the first deal.
func openLedger(p *pipeline, site string, target *database) *ledger {
	p.t.Helper()
	target.sql(arrivalsSchema)
	l := &ledger{database: target, site: site, client: target.newClient()}
	l.loaded = l.instantiations(p)
	return l
}

func (l *ledger) instantiations(p *pipeline) map[string]string {
	p.t.Helper()
	lsns := map[string]string{}
	for _, route := range p.status(0).Routes {
		for _, table := range route.Tables {
			if route.To == l.site && table.Table != "public.receipts" && table.Table != "public.forms" {
				lsns[table.Table] = table.LoadedAt
			}
		}
	}
	return lsns
}

// checkSums reads the target once.
func (l *ledger) checkSums(ctx context.Context) error {
	flaws, err := ask[string](ctx, l.client, flawsQuery)
	if l.reads++; err == nil && flaws != "" {
		err = errors.New(flaws)
	}
	if err != nil {
		return fmt.Errorf("a read of site %s: %w", l.site, err)
	}
	return nil
}

const (
	tallyLine = "format('%s: teller %s has %s rows of %s deals, from %s to %s', book, teller, count(*), count(DISTINCT deal), min(deal), max(deal))"
	arrived   = "SELECT " + tallyLine + " FROM audit.arrivals GROUP BY book, teller ORDER BY 1"
	dealt     = "SELECT " + tallyLine + ` FROM (SELECT id, generate_series(1, done) FROM tellers) deals (teller, deal),
		unnest('{journal,transfers}'::text[]) book GROUP BY book, teller ORDER BY 1`
)

const countSplitDeals = "SELECT count(*) FROM (SELECT FROM audit.arrivals GROUP BY teller, deal HAVING count(DISTINCT written_by) > 1) split"

// close is the audit of a target that has all that a quiet source has. It returns what is wrong.
func (l *ledger) close(p *pipeline) error {
	p.t.Helper()
	ctx := p.t.Context()
	flaws := []error{l.checkSums(ctx)}
	if want, got := p.source.sql(dealt), l.sql(arrived); got != want {
		flaws = append(flaws, fmt.Errorf("not every deal arrived exactly once:\n%s\nwant:\n%s", got, want))
	}
	now := l.instantiations(p)
	for _, table := range slices.Sorted(maps.Keys(l.loaded)) {
		if now[table] != l.loaded[table] {
			flaws = append(flaws, fmt.Errorf("%s was loaded again, which may have hidden a loss", table))
		}
	}
	differences, err := sandbox.Diff(ctx, p.source.url, l.url)
	differences = slices.DeleteFunc(differences, func(line string) bool { return strings.HasPrefix(line, "audit.") })
	if len(differences) > 0 {
		err = fmt.Errorf("the rows differ:\n%s", strings.Join(differences, "\n"))
	}
	if err = errors.Join(append(flaws, err)...); err != nil {
		return fmt.Errorf("site %s: %w", l.site, err)
	}
	return nil
}
