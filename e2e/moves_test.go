package e2e

import (
	_ "embed"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

var (
	//go:embed testdata/moves.txt
	movesFile string
	//go:embed testdata/subjects.sql
	subjectsQuery string

	moveLine    = regexp.MustCompile(`(?m)^(\d+) (.*)$`)
	choiceMark  = regexp.MustCompile(`<(.*?)>`)
	subjectMark = regexp.MustCompile(`\{(\w+)\.(\w+)\}`)

	// usedNames come up again and again, so that one object takes the name that another had.
	usedNames = []string{"a", "b", "c", `"Mixed Case"`, `"select"`, `"x.y"`, `"größe"`}
)

// subject holds the fields of something that a statement can be about.
type subject = map[string]string

// mover makes random statements that fit a database's present objects.
type mover struct {
	t      *testing.T
	conn   *pgx.Conn
	random *rand.Rand
	moves  []string // each as often as its weight
	serial int
}

func newMover(t *testing.T, conn *pgx.Conn, random *rand.Rand) *mover {
	t.Helper()
	m := &mover{t: t, conn: conn, random: random}
	for _, line := range moveLine.FindAllStringSubmatch(movesFile, -1) {
		weight, err := strconv.Atoi(line[1])
		must(t, err)
		m.moves = append(m.moves, slices.Repeat(line[2:], weight)...)
	}
	return m
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// next returns a statement, or a few that belong together.
func (m *mover) next() string {
	var (
		kind   string
		fields subject
	)
	subjects := map[string][]subject{}
	rows, _ := m.conn.Query(m.t.Context(), subjectsQuery)
	_, err := pgx.ForEachRow(rows, []any{&kind, &fields}, func() error {
		subjects[kind], fields = append(subjects[kind], fields), nil
		return nil
	})
	must(m.t, err)
	for {
		if statement, possible := m.fill(pick(m.random, m.moves), subjects); possible {
			return statement
		}
	}
}

func (m *mover) fill(move string, subjects map[string][]subject) (statement string, possible bool) {
	move = choiceMark.ReplaceAllStringFunc(move, func(mark string) string {
		return pick(m.random, strings.Split(strings.Trim(mark, "<>"), "|"))
	})
	chosen := map[string]subject{}
	var texts []string
	for _, mark := range subjectMark.FindAllStringSubmatch(move, -1) {
		kind, field := mark[1], mark[2]
		if len(subjects[kind]) == 0 {
			return "", false
		}
		if chosen[kind] == nil {
			chosen[kind] = pick(m.random, subjects[kind])
		}
		texts = append(texts, mark[0], chosen[kind][field])
	}
	// An insert takes up to ten numbers.
	m.serial += 10
	name := fmt.Sprint("x", m.serial)
	if m.random.IntN(4) == 0 {
		name = pick(m.random, usedNames)
	}
	texts = append(texts, "{new}", name, "{new2}", fmt.Sprint("y", m.serial), "{n}", strconv.Itoa(m.serial))
	return strings.NewReplacer(texts...).Replace(move), true
}
