package envelope

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/retry"
)

var errDamaged = errors.New("it is not a feed's record")

// record is a value that has been read.
type record struct {
	head     []byte // its schema, or that schema's id
	version  string
	event    Event // without rows
	rawAfter []byte
	exact    map[string]string

	columns       []column
	before, after [][]byte // a text for each column, which is nil for null
}

func opOf(letter string) Op {
	if len(letter) != 1 {
		return 0
	}
	return Op(letter[0])
}

// Decoder reads the values in a table's topic, whichever version of the table wrote them. It serves one goroutine.
type Decoder struct {
	encoder  *Encoder
	schemaOf func(id int) (string, error)
	written  map[int][]column
}

// Decoder returns a decoder that asks schemaOf once for each Avro schema.
func (c *Codec) Decoder(schemaOf func(id int) (string, error)) *Decoder {
	return &Decoder{encoder: c.Encoder(0, 0), schemaOf: schemaOf, written: map[int][]column{}}
}

// Decode returns a value's event. Its rows are the source's text in the codec's columns, null where the record has none.
func (d *Decoder) Decode(value []byte) (Event, error) {
	r, err := d.read(value)
	if err != nil {
		return Event{}, err
	}
	r.event.Before, r.event.After = d.project(r, sideBefore, r.before), d.project(r, sideAfter, r.after)
	return r.event, nil
}

// AppendRetraction adds the value that deletes the row that value left behind, in the schema of value.
// It takes its position, transaction and times from at.
func (d *Decoder) AppendRetraction(dst, value []byte, at *Event) ([]byte, error) {
	r, err := d.read(value)
	if err == nil && r.after == nil {
		err = d.foreign(errors.New("it leaves no row to delete"))
	}
	if err != nil {
		return dst, err
	}
	e, event := d.encoder, *at
	event.Op = Delete
	var exact []byte
	for _, name := range slices.Sorted(maps.Keys(r.exact)) {
		if field, isAfter := strings.CutPrefix(name, sideAfter); isAfter {
			exact = e.exact(exact, len(exact) == 0, sideBefore, field, []byte(r.exact[name]))
		}
	}
	dst = append(append(append(dst, r.head...), e.before...), r.rawAfter...)
	dst = append(append(dst, e.after...), e.null...)
	return append(e.finish(dst, &e.from, &event, exact), e.tail...), nil
}

func (d *Decoder) read(value []byte) (r *record, err error) {
	if d.encoder.options.Format == Avro {
		r, err = d.readAvro(value)
	} else {
		r, err = d.readJSON(value)
	}
	if err == nil && r.version != version {
		return nil, d.foreign(fmt.Errorf("its source.version is %q, not %q", r.version, version))
	}
	return r, err
}

func (d *Decoder) readAvro(value []byte) (*record, error) {
	if len(value) < headerSize || value[0] != magicByte {
		return nil, d.foreign(errDamaged)
	}
	id := int(binary.BigEndian.Uint32(value[1:]))
	columns, known := d.written[id]
	if !known {
		schema, err := d.schemaOf(id)
		if err != nil {
			return nil, err
		}
		if columns, err = columnsOf(schema); err != nil {
			return nil, d.foreign(err)
		}
		d.written[id] = columns
	}
	r, err := readAvro(value[headerSize:], columns)
	if err != nil {
		return nil, d.foreign(err)
	}
	r.head = value[:headerSize]
	return r, nil
}

func (d *Decoder) readJSON(value []byte) (*record, error) {
	r, rawBefore, err := readJSON(value)
	if err != nil || (r.head == nil) != (d.encoder.options.Format == JSON) {
		return nil, d.foreign(errDamaged)
	}
	r.columns = d.encoder.columns
	if r.before, err = jsonRow(rawBefore, r.columns); err == nil {
		r.after, err = jsonRow(r.rawAfter, r.columns)
	}
	if err != nil {
		return nil, d.foreign(errDamaged)
	}
	return r, nil
}

func (d *Decoder) foreign(cause error) error {
	return retry.Stopf("cannot read a record of %s as %s: %w. If another program or format wrote the topic, delete it or choose another topic_prefix",
		d.encoder.table, d.encoder.options.Format, cause)
}

func (d *Decoder) project(r *record, side string, texts [][]byte) lcr.Row {
	if texts == nil {
		return nil
	}
	row := lcr.Row{}
	for i, wanted := range d.encoder.columns {
		if i >= len(r.columns) || r.columns[i].source.Name != wanted.source.Name {
			i = slices.IndexFunc(r.columns, func(col column) bool { return col.source.Name == wanted.source.Name })
		}
		var text []byte
		if i >= 0 {
			text = texts[i]
			if exact, found := r.exact[side+r.columns[i].field]; found {
				text = []byte(exact)
			}
		}
		if text == nil {
			row = row.AppendKind(lcr.Null)
		} else {
			row = row.AppendText(text)
		}
	}
	return row
}
