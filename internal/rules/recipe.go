package rules

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"slices"

	"github.com/millrace-db/millrace/internal/expr"
	"github.com/millrace-db/millrace/internal/lcr"
)

// ErrWithheld says that rows went into Kafka without a column that the route needs.
var ErrWithheld = errors.New("was kept out of Kafka, under other rules or another definition")

// maskKey is the secret of a keyed hash. It prints as its id, which does not reveal it.
type maskKey struct {
	id     string
	newMAC func() hash.Hash
}

func newMaskKey(secret string) *maskKey {
	key := &maskKey{newMAC: func() hash.Hash { return hmac.New(sha256.New, []byte(secret)) }}
	mac := key.newMAC()
	mac.Write([]byte("\x00id")) // No column's value holds a zero byte.
	key.id = hex.EncodeToString(mac.Sum(nil)[:8])
	return key
}

func (k *maskKey) hash(text string) string {
	mac := k.newMAC()
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

func (k *maskKey) veil() string { return lcr.VeilHash + k.id }

type how uint8

const (
	copied how = iota
	hashed
	fixed
	computed
	commitTime
	originSite
)

// step makes one value of a row.
type step struct {
	how     how
	column  string // what is copied or hashed
	field   int    // where that is, once the recipe is fitted
	key     *maskKey
	value   cell
	formula formula
}

type formula struct {
	line    Line
	text    string
	program *expr.Program
	columns []string
	fields  []int // where those are, once the recipe is fitted
}

// recipe says which of a table's rows to keep and how to make each value. Loads and changes follow the same one.
type recipe struct {
	table   lcr.Name
	filters []formula
	steps   []step
	width   int // the number of fields that it is fitted to
}

// computes reports whether the recipe reads values that a change may have left alone.
func (r *recipe) computes() bool {
	return len(r.filters) > 0 || slices.ContainsFunc(r.steps, func(s step) bool { return s.how == computed })
}

// idle reports whether a fitted recipe leaves rows as they are.
func (r *recipe) idle() bool {
	for i, s := range r.steps {
		if s.how != copied || s.field != i {
			return false
		}
	}
	return len(r.filters) == 0 && len(r.steps) == r.width
}

// fit returns the recipe for rows with these fields.
func (r recipe) fit(fields []lcr.Field) (*recipe, error) {
	var err error
	find := func(column, veil string) int {
		return slices.IndexFunc(fields, func(f lcr.Field) bool { return f.Name == column && f.Veil == veil })
	}
	raw := func(column string) int {
		i := find(column, "")
		if i < 0 && err == nil {
			err = fmt.Errorf("its column %q %w", column, ErrWithheld)
		}
		return i
	}
	locate := func(f *formula) {
		for _, column := range f.columns {
			f.fields = append(f.fields, raw(column))
		}
	}
	r.filters, r.steps, r.width = slices.Clone(r.filters), slices.Clone(r.steps), len(fields)
	for i := range r.filters {
		locate(&r.filters[i])
	}
	for i := range r.steps {
		switch s := &r.steps[i]; {
		case s.how == hashed && find(s.column, s.key.veil()) >= 0:
			s.how, s.field = copied, find(s.column, s.key.veil())
		case s.how == hashed || s.how == copied:
			s.field = raw(s.column)
		case s.how == computed:
			locate(&s.formula)
		}
	}
	return &r, err
}

// departure says how fields differ from a definition's written columns, if they do.
func departure(fields []lcr.Field, def *lcr.Table) error {
	for _, field := range fields {
		i := indexOf(def.Columns, field.Name)
		if i < 0 {
			return fmt.Errorf("it has a new column %q", field.Name)
		}
		if column := def.Columns[i]; !column.Generated && (column.TypeID != field.TypeID || column.Modifier != field.Modifier) {
			return fmt.Errorf("its column %q has another type", field.Name)
		}
	}
	previous := -1
	for _, column := range def.Written() {
		at := slices.IndexFunc(fields, func(f lcr.Field) bool { return f.Name == column.Name })
		if at <= previous {
			return fmt.Errorf("its column %q was dropped", column.Name)
		}
		previous = at
	}
	return nil
}
