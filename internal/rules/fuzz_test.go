package rules_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/rules"
)

func accepted[T any](encoded []byte) (*T, bool) {
	record, err := new(lcr.Decoder).Decode(encoded)
	typed, ok := record.(*T)
	return typed, ok && err == nil && lcr.Verify(record) == nil
}

// FuzzAcceptedRecords does with a load and a batch what apply does before it writes.
func FuzzAcceptedRecords(f *testing.F) {
	def := users()
	def.Constraints = []lcr.Constraint{
		{Name: "adult", Kind: lcr.ConstraintCheck, Columns: []string{"age"}, Definition: "CHECK ((age > 17))"},
		{Name: "self", Kind: lcr.ConstraintForeignKey, Columns: []string{"age"}, References: def.Name, ReferencedColumns: []string{"id"},
			Definition: "FOREIGN KEY (age) REFERENCES s.users(id)"},
	}
	def.Indexes = []lcr.Index{{Name: "mail", Unique: true, Columns: []string{"email"}, Definition: "USING btree (email) INCLUDE (region, age) WHERE (age > 1)", Predicate: "(age > 1)"}}
	def.Columns[0].Default, def.Columns[0].Sequence = "nextval('s.n'::regclass)", lcr.Name{Schema: "s", Table: "n"}
	def.Needs = []lcr.Object{{Kind: lcr.ObjectSequence, Schema: "s", Name: "n", Statements: []string{"CREATE SEQUENCE s.n"}}}
	def.Ancestors = []lcr.Table{{ID: 2, Name: lcr.Name{Schema: "s", Table: "all"}, Columns: def.Columns, PartitionKey: "LIST (id)"}}
	layout := layoutOf(def)
	begin, err := lcr.Encode(&lcr.Begin{Tables: []lcr.Table{*def}, Contents: []lcr.Content{{Fields: layout.Fields}}})
	must(f, err)
	row := lcr.Row(nil).AppendText([]byte("1")).AppendText([]byte("EU")).AppendKind(lcr.Null).AppendKind(lcr.Unchanged).AppendText([]byte("30"))
	builder := lcr.NewBatchBuilder("", offsets.LSN{})
	builder.Begin(offsets.Commit{}, "")
	for _, change := range []lcr.Change{{Op: lcr.Insert, New: row}, {Op: lcr.Update, Old: row, New: row}, {Op: lcr.Delete, Old: row}, {Op: lcr.Truncate}} {
		change.Layout = layout
		must(f, builder.Add(&change))
	}
	batch, _ := builder.Cut(offsets.LSN{}, false)
	f.Add(begin, batch, []byte("1\tEU\t\\N\tA\\tB\t30\n"))

	sets := []rules.Set{{}, set(f, `{table: "*.*", where: "region = 'EU' AND age > 17", mask: {email: hash}, rename: {id: key}}`), set(f, `{table: "*.*", to: "other.*", drop: [region]}`)}
	f.Fuzz(func(t *testing.T, encodedBegin, encodedBatch, rows []byte) {
		begin, ok := accepted[lcr.Begin](encodedBegin)
		if !ok {
			return
		}
		for i := range begin.Tables {
			for _, set := range sets {
				plan, err := set.Plan(lcr.ListingOf(&begin.Tables[i]), &begin.Tables[i], "prod")
				if err != nil {
					continue
				}
				if loader, err := plan.Loader(begin.Contents[i].Fields, time.Time{}); err == nil {
					_, _ = loader.Chunk(&lcr.Chunk{Rows: int64(bytes.Count(rows, []byte{'\n'})), Data: rows})
				}
				if batch, ok := accepted[lcr.Batch](encodedBatch); ok {
					foldThrough(t, plan, batch)
				}
			}
		}
	})
}

func foldThrough(t *testing.T, plan *rules.Plan, batch *lcr.Batch) {
	table := fold.NewTable(plan.Target)
	table.Strict = true
	var changes []fold.Change
	for _, transaction := range batch.Transactions {
		for _, change := range transaction.Changes {
			if change.Layout == nil {
				continue
			}
			binding, err := plan.Bind(change.Layout)
			if err != nil {
				continue
			}
			shaped, keep, err := binding.Apply(&change, &transaction)
			if !keep || err != nil {
				continue
			}
			for _, row := range []lcr.Row{shaped.Old, shaped.New} {
				if width := len(row.Values(nil)); width != 0 && width != len(table.Written) {
					t.Fatalf("a row of %d values for %d columns", width, len(table.Written))
				}
			}
			changes = append(changes, fold.Change{Table: table, Op: shaped.Op, Old: shaped.Old, New: shaped.New})
		}
	}
	fold.Fold(changes)
}
