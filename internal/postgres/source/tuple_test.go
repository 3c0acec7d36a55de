package source

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
)

// These tests spell a row as words: NULL, SAME for an unchanged or unsent value, EMPTY, or the text.

// tuples encodes pgoutput's tuples, each spelled as its introducing letter and then its row.
func tuples(spelled ...string) (data []byte) {
	for _, tuple := range spelled {
		words := strings.Fields(tuple)
		data = binary.BigEndian.AppendUint16(append(data, words[0]...), uint16(len(words)-1))
		for _, word := range words[1:] {
			switch word {
			case "NULL":
				data = append(data, 'n')
			case "SAME":
				data = append(data, 'u')
			default:
				text := strings.TrimPrefix(word, "EMPTY")
				data = append(binary.BigEndian.AppendUint32(append(data, 't'), uint32(len(text))), text...)
			}
		}
	}
	return data
}

func spell(row lcr.Row) string {
	var words []string
	for _, value := range row.Values(nil) {
		word := map[lcr.Kind]string{lcr.Null: "NULL", lcr.Unchanged: "SAME", lcr.Text: "EMPTY"}[value.Kind()]
		if value.Kind() == lcr.Text && len(value.Text()) > 0 {
			word = string(value.Text())
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

var (
	fullLayout = &lcr.Layout{Fields: []lcr.Field{{InOld: true}, {InOld: true}, {InOld: true}}}
	keyLayout  = &lcr.Layout{Fields: []lcr.Field{{InOld: true}, {}, {}}}
)

func TestDecodeRow(t *testing.T) {
	var decoder rowDecoder // shared, since it reuses its memory
	for _, c := range []struct {
		name          string
		op            lcr.Op
		layout        *lcr.Layout
		data          []byte
		before, after string
	}{
		{"insert", lcr.Insert, fullLayout, tuples("N 1 NULL EMPTY"), "", "1 NULL EMPTY"},
		{"no columns", lcr.Insert, &lcr.Layout{}, tuples("N"), "", ""},
		{"delete", lcr.Delete, fullLayout, tuples("O 1 NULL a"), "1 NULL a", ""},
		{"delete by key", lcr.Delete, keyLayout, tuples("K 1 NULL NULL"), "1 SAME SAME", ""},
		{"update", lcr.Update, fullLayout, tuples("O 1 a NULL", "N 1 b NULL"), "1 a NULL", "SAME b SAME"},
		{"null is not empty", lcr.Update, fullLayout, tuples("O 1 NULL EMPTY", "N 1 EMPTY NULL"), "1 NULL EMPTY", "SAME EMPTY NULL"},
		{"toasted value", lcr.Update, fullLayout, tuples("O 1 a long", "N 2 a SAME"), "1 a long", "2 SAME SAME"},
		{"the same key", lcr.Update, keyLayout, tuples("N 1 NULL SAME"), "1 SAME SAME", "SAME NULL SAME"},
		{"another key", lcr.Update, keyLayout, tuples("K 1 NULL NULL", "N 2 NULL a"), "1 SAME SAME", "2 NULL a"},
		{"toasted key", lcr.Update, keyLayout, tuples("K long NULL NULL", "N SAME a b"), "long SAME SAME", "SAME a b"},
	} {
		for size := 1; size < len(c.data); size++ {
			if _, ok := decoder.decode(c.op, c.layout, c.data[:size]); ok {
				t.Errorf("%s: accepted the first %d of %d bytes", c.name, size, len(c.data))
			}
		}
		change, ok := decoder.decode(c.op, c.layout, c.data)
		if !ok {
			t.Errorf("%s: refused", c.name)
		} else if before, after := spell(change.Old), spell(change.New); before != c.before || after != c.after {
			t.Errorf("%s: got %q -> %q, want %q -> %q", c.name, before, after, c.before, c.after)
		}
	}
}

func TestDecodeRowRefusesMalformed(t *testing.T) {
	for name, c := range map[string]struct {
		op   lcr.Op
		data []byte
	}{
		"too few columns":        {lcr.Insert, tuples("N 1 2")},
		"too many columns":       {lcr.Insert, tuples("N 1 2 3 4")},
		"bytes left over":        {lcr.Insert, append(tuples("N 1 2 3"), 0)},
		"an unknown kind":        {lcr.Insert, []byte("N\x00\x03nnx")},
		"a length past the end":  {lcr.Insert, []byte("N\x00\x03nnt\x7f\xff\xff\x00")},
		"delete with no old row": {lcr.Delete, tuples("N 1 2 3")},
	} {
		if change, ok := new(rowDecoder).decode(c.op, fullLayout, c.data); ok {
			t.Errorf("%s: got %+v", name, change)
		}
	}
}
