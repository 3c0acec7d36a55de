package e2e

import (
	"errors"
	"flag"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

var rounds = flag.Int("rounds", 3, "the length of a random migration; a round is about 150 statements and a comparison")

var (
	standsAlone = regexp.MustCompile(`CONCURRENTLY|^VACUUM`)
	// causedByReplication finds the errors that an application would not have had without Millrace.
	causedByReplication = regexp.MustCompile(`millrace|publication|publishes|replica identity`)
)

// migration runs random schema changes and writes on one connection.
type migration struct {
	*mover
	before         func() // runs before each statement
	script         []string
	tried, refused int
}

func newMigration(d *database, random *rand.Rand) *migration {
	m := &migration{mover: newMover(d.t, d.connect(), random), before: func() {}}
	d.t.Cleanup(func() {
		if d.t.Failed() {
			d.t.Logf("with -seed %d, the statements were:\n%s", *seed, strings.Join(m.script, "\n"))
		}
	})
	m.send("SET jit = off; SELECT setseed(0)")
	return m
}

// send reports whether the source accepts a string of statements.
func (m *migration) send(sql string) bool {
	m.before()
	m.script = append(m.script, sql+";")
	err := m.conn.PgConn().Exec(m.t.Context(), sql).Close()
	if refusal, isRefusal := errors.AsType[*pgconn.PgError](err); isRefusal {
		m.script = append(m.script, "-- refused: "+refusal.Message)
		if !strings.HasPrefix(refusal.Code, "XX") && !causedByReplication.MatchString(refusal.Message+refusal.Detail+refusal.Where) {
			return false
		}
	}
	must(m.t, err)
	return true
}

func (m *migration) try(sql string) bool {
	m.tried++
	accepted := m.send(sql)
	if !accepted {
		m.refused++
	}
	return accepted
}

// joinable returns a statement that can be part of a transaction.
func (m *migration) joinable() string {
	for {
		if statement := m.next(); !standsAlone.MatchString(statement) {
			return statement
		}
	}
}

// run tries at least so many statements, and leaves no transaction open.
func (m *migration) run(statements int) {
	for goal := m.tried + statements; m.tried < goal; {
		switch m.random.IntN(10) {
		case 0:
			m.try(m.joinable() + "; " + m.joinable())
		case 1:
			m.try("DO $do$ BEGIN EXECUTE $sql$" + m.joinable() + "$sql$; END $do$")
		case 2, 3:
			m.transact()
		default:
			m.try(m.next())
		}
	}
}

func (m *migration) transact() {
	m.send(pick(m.random, []string{"BEGIN", "BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ"}))
	for range 2 + m.random.IntN(6) {
		if m.random.IntN(2) == 0 {
			if !m.try(m.joinable()) {
				break
			}
			continue
		}
		m.send("SAVEPOINT s")
		if !m.try(m.joinable()) || m.random.IntN(4) == 0 && m.try(m.joinable()) || m.conn.PgConn().TxStatus() == 'E' {
			m.send("ROLLBACK TO s")
		}
		m.send("RELEASE s")
	}
	m.send(pick(m.random, []string{"COMMIT", "COMMIT", "COMMIT", "COMMIT", "ROLLBACK"}))
}

// disrupt now and then kills a program, which stays down for a few statements.
func (p *pipeline) disrupt(random *rand.Rand) {
	switch command := pick(random, p.commands); {
	case p.running[command] == nil && random.IntN(3) == 0:
		p.start(command)
	case p.running[command] != nil && random.IntN(40) == 0:
		p.kill(command)
	}
}

func TestRandomMigration(t *testing.T) {
	const statementsInRound = 150
	eachVersion(t, func(t *testing.T, s server) {
		p := newPipeline(t, s.newDatabase(t), s.newDatabase(t))
		m := newMigration(p.source, rand.New(rand.NewPCG(*seed, uint64(s.major))))
		m.run(statementsInRound)
		p.startAll()
		p.requireSameSchema()

		// The kills draw on numbers of their own, so that the same statements can be tried without them.
		kills := rand.New(rand.NewPCG(*seed, 0))
		m.before = func() {
			p.disrupt(kills)
			// Without a pause, the programs would only ever see a backlog.
			time.Sleep(time.Duration(kills.IntN(30)) * time.Millisecond)
		}
		for range *rounds {
			m.run(statementsInRound)
			for _, command := range p.commands {
				if p.running[command] == nil {
					p.start(command)
				}
			}
			p.requireSameSchema()
		}
		if m.refused*4 > m.tried {
			t.Errorf("the source refused %d of %d statements", m.refused, m.tried)
		}
	})
}
