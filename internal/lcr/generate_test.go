package lcr

import (
	"math"
	"math/rand/v2"
	"reflect"
	"strings"

	"github.com/millrace-db/millrace/internal/offsets"
)

var (
	awkwardTexts = []string{
		"", "plain", `"quoted" \ / \u0041`, "<a&b>", "ends in <", "\x00\x01\b\f\n\r\t\x7f", "é 世界 😀\u2028", `\`, strings.Repeat("x", 64),
	}
	awkwardNumbers = []int64{0, 1, -1, 63, 64, -65, math.MaxInt32, math.MinInt32, 1<<53 + 1, math.MaxInt64, math.MinInt64}
)

type generator struct{ *rand.Rand }

func newGenerator(seed uint64) generator { return generator{rand.New(rand.NewPCG(seed, 0))} }

func (g generator) text() string { return awkwardTexts[g.IntN(len(awkwardTexts))] }

// fill sets every exported field, so that one which its schema lacks is noticed.
func (g generator) fill(v reflect.Value, depth int) {
	switch number := awkwardNumbers[g.IntN(len(awkwardNumbers))]; v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				g.fill(value, depth)
			}
		}
	case reflect.Slice:
		for range g.IntN(max(4-depth, 1)) {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			g.fill(v.Index(v.Len()-1), depth+1)
		}
	case reflect.String:
		v.SetString(g.text())
	case reflect.Bool:
		v.SetBool(g.IntN(2) == 0)
	case reflect.Uint8, reflect.Uint64:
		v.SetUint(uint64(number))
	default:
		v.SetInt(number)
	}
}

func (g generator) record(kind reflect.Type) any {
	record := reflect.New(kind)
	g.fill(record.Elem(), 0)
	return record.Interface()
}

func random[T any](g generator) *T { return g.record(reflect.TypeFor[T]()).(*T) }

func (g generator) row(width int) (row Row) {
	for range width {
		if kind := []Kind{Null, Unchanged, Text, Text}[g.IntN(4)]; kind == Text {
			row = row.AppendText([]byte(g.text()))
		} else {
			row = row.AppendKind(kind)
		}
	}
	return row
}

func (g generator) fragment() *Fragment {
	fragment := random[Fragment](g)
	fragment.Index, fragment.Count = int64(g.Int32()), int64(g.Int32()) // Avro ints
	return fragment
}

// batch returns a batch, and a BatchBuilder's encoding of it.
func (g generator) batch() (*Batch, []byte) {
	start := offsets.StartAt(*random[offsets.LSN](g))
	batch := &Batch{Source: g.text(), Backlog: g.IntN(2) == 0, Span: offsets.Span{
		From: start.At, To: start.At, Previous: start.Last, Confirmed: *random[offsets.LSN](g),
	}}
	builder := NewBatchBuilder(batch.Source, start.At.Commit)
	layouts := []*Layout{random[Layout](g), random[Layout](g), random[Layout](g)}
	for left := g.IntN(4); left > 0; left-- {
		t := Transaction{Commit: *random[offsets.Commit](g), Origin: g.text()}
		builder.Begin(t.Commit, t.Origin)
		batch.To = offsets.Position{Commit: t.LSN, Place: 1}
		for range g.IntN(5) {
			change := Change{Place: batch.To.Place + g.Uint64N(100), Op: Op(g.IntN(int(Mark) + 1))}
			if change.Op <= Truncate {
				change.Layout = layouts[g.IntN(len(layouts))]
			}
			before, after := change.widths()
			change.Old, change.New = g.row(before), g.row(after)
			_ = builder.Add(&change) // A failure shows as a missing change.
			t.Changes, batch.To.Place = append(t.Changes, change), change.Place+1
		}
		if left > 1 || g.IntN(2) == 0 {
			t.End = t.LSN.Next()
			builder.Commit(t.End)
			batch.To = t.End.Boundary()
		}
		batch.Transactions = append(batch.Transactions, t)
	}
	encoded, _ := builder.Cut(batch.Confirmed, batch.Backlog)
	return batch, encoded
}
