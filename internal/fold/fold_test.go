package fold

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
)

// The model's rows are plain strings, with these two standing for what is not text.
const null, unchanged = "<null>", "<unchanged>"

// texts are few, so that keys are reused and rows repeat. Some join to the same bytes, and one has a two-byte length.
var texts = []string{"", "a", "aa", "\x02a", strings.Repeat("long", 20)}

type row []string

func (r row) encode() (encoded lcr.Row) {
	for _, value := range r {
		switch value {
		case null:
			encoded = encoded.AppendKind(lcr.Null)
		case unchanged:
			encoded = encoded.AppendKind(lcr.Unchanged)
		default:
			encoded = encoded.AppendText([]byte(value))
		}
	}
	return encoded
}

func decode(encoded lcr.Row) (r row) {
	for _, value := range encoded.Values(nil) {
		if value.Kind() == lcr.Text {
			r = append(r, string(value.Text()))
		} else {
			r = append(r, map[lcr.Kind]string{lcr.Null: null, lcr.Unchanged: unchanged}[value.Kind()])
		}
	}
	return r
}

// model is a source table that changes one row at a time.
type model struct {
	*Table
	keyOnly bool // old rows carry only the key
	rows    []row
}

func newModel(random *rand.Rand) *model {
	shapes := []struct{ columns, key string }{
		{"abc", "a"}, {"abc", "c"}, {"a", "a"}, {"abcd", "bc"}, {"abcd", "da"}, {"abcde", "bde"}, {"ab", ""}, {"a", ""}, {"", ""},
	}
	shape := shapes[random.IntN(len(shapes))]
	definition := &lcr.Table{Columns: []lcr.Column{{Name: "computed", Generated: true}}, Key: strings.Split(shape.key, "")}
	for _, name := range shape.columns {
		definition.Columns = append(definition.Columns, lcr.Column{Name: string(name)})
	}
	m := &model{Table: NewTable(definition), keyOnly: random.IntN(2) == 0}
	m.Strict = random.IntN(2) == 0
	return m
}

func (m *model) find(rows []row, wanted row) int {
	return slices.IndexFunc(rows, func(r row) bool {
		for i := range r {
			if m.Identifies(i) && r[i] != wanted[i] {
				return false
			}
		}
		return true
	})
}

// vary returns base with some values drawn again, or a new row if base is nil.
func (m *model) vary(random *rand.Rand, base row) row {
	varied := make(row, len(m.Written))
	for i := range varied {
		switch {
		case base != nil && random.IntN(3) > 0:
			varied[i] = base[i]
		case !slices.Contains(m.Key, i) && random.IntN(4) == 0:
			varied[i] = null
		default:
			varied[i] = texts[random.IntN(len(texts))]
		}
	}
	return varied
}

func (m *model) logged(old row) lcr.Row {
	old = slices.Clone(old)
	for i := range old {
		if m.keyOnly && !m.Identifies(i) {
			old[i] = unchanged
		}
	}
	return old.encode()
}

// step makes one change that keeps the key unique, and returns it as the source would log it.
func (m *model) step(random *rand.Rand) Change {
	for {
		at, dice := random.IntN(max(len(m.rows), 1)), random.IntN(100)
		switch {
		case dice == 0:
			m.rows = nil
			return Change{Table: m.Table, Op: lcr.Truncate}
		case dice < 35 || len(m.rows) == 0:
			if r := m.vary(random, nil); len(m.Key) == 0 || m.find(m.rows, r) < 0 {
				m.rows = append(m.rows, r)
				return Change{Table: m.Table, Op: lcr.Insert, New: r.encode()}
			}
		case dice < 55:
			old := m.rows[at]
			m.rows = slices.Delete(m.rows, at, at+1)
			return Change{Table: m.Table, Op: lcr.Delete, Old: m.logged(old)}
		default:
			old, r := m.rows[at], m.vary(random, m.rows[at])
			if other := m.find(m.rows, r); len(m.Key) > 0 && other >= 0 && other != at {
				continue
			}
			m.rows[at] = slices.Clone(r)
			for i := range r {
				if r[i] == old[i] && random.IntN(4) > 0 {
					r[i] = unchanged
				}
			}
			return Change{Table: m.Table, Op: lcr.Update, Old: m.logged(old), New: r.encode()}
		}
	}
}

// write applies net as set-based statements do: each names rows as they were before, and must find them.
func (m *model) write(before []row, net Net) (after []row, err error) {
	if net.Truncate {
		before = nil
	}
	take := func(old lcr.Row) row {
		at := m.find(before, decode(old))
		if at < 0 {
			err = fmt.Errorf("no row %q", decode(old))
			return decode(old)
		}
		taken := before[at]
		before = slices.Delete(before, at, at+1)
		return slices.Clone(taken)
	}
	for _, old := range net.Deletes {
		take(old)
	}
	for _, update := range net.Updates {
		r := take(update.Old)
		for i, value := range decode(update.New) {
			if value != unchanged {
				r[i] = value
			}
		}
		after = append(after, r)
	}
	for _, inserted := range net.Inserts {
		after = append(after, decode(inserted))
	}
	return append(after, before...), err
}

func sorted(rows []row) string {
	return fmt.Sprintf("%q", slices.SortedFunc(slices.Values(rows), slices.Compare))
}

func TestFoldEqualsRowByRow(t *testing.T) {
	for seed := range uint64(1500) {
		random := rand.New(rand.NewPCG(seed, 0))
		models := []*model{newModel(random), newModel(random), newModel(random)}[:1+random.IntN(3)]
		target := map[*Table][]row{}
		for run := range 5 {
			changes := make([]Change, random.IntN(80))
			for i := range changes {
				changes[i] = models[random.IntN(len(models))].step(random)
			}
			// A target that refuses a fold is given the same changes again, so folding must leave them intact.
			Fold(changes)
			nets := Fold(changes)
			for _, m := range models {
				var err error
				if at := slices.IndexFunc(nets, func(net Net) bool { return net.Table == m.Table }); at >= 0 {
					target[m.Table], err = m.write(target[m.Table], nets[at])
				}
				if got, want := sorted(target[m.Table]), sorted(m.rows); err != nil || got != want {
					t.Fatalf("seed %d, run %d, key %v: error %v\n got %s\nwant %s", seed, run, m.Key, err, got, want)
				}
			}
		}
	}
}

func TestARowThatComesAndGoesCostsNothing(t *testing.T) {
	for _, key := range [][]string{{"id"}, nil} {
		table := NewTable(&lcr.Table{Columns: []lcr.Column{{Name: "id"}}, Key: key})
		one, two := row{"1"}.encode(), row{"2"}.encode()
		net := Fold([]Change{
			{Table: table, Op: lcr.Insert, New: one},
			{Table: table, Op: lcr.Update, Old: one, New: two},
			{Table: table, Op: lcr.Delete, Old: two},
		})[0]
		if len(net.Deletes)+len(net.Updates)+len(net.Inserts) > 0 {
			t.Errorf("key %v: got %+v", key, net)
		}
	}
}
