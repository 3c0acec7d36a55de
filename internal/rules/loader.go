package rules

import (
	"bytes"
	"fmt"
	"time"

	"github.com/millrace-db/millrace/internal/lcr"
)

// Loader turns a load's chunks into the target's. It is safe for concurrent use.
type Loader struct {
	recipe *recipe
	site   string
	at     time.Time
}

// Loader fits the plan to a load that carries fields and was taken at that time. Its errors are like Bind's.
func (p *Plan) Loader(fields []lcr.Field, at time.Time) (*Loader, error) {
	if err := departure(fields, p.source); err != nil {
		return nil, err
	}
	fitted, err := p.recipe.fit(fields)
	if err != nil {
		return nil, err
	}
	return &Loader{fitted, p.site, at}, nil
}

// Chunk returns the target's rows, of which there may be none. It leaves its argument as it is.
func (l *Loader) Chunk(chunk *lcr.Chunk) (*lcr.Chunk, error) {
	if l.recipe.idle() {
		return chunk, nil
	}
	m := newMachine(l.recipe)
	m.stamp(l.site, l.at.UnixMicro())
	out := *chunk
	var err error
	if out.Data, out.Rows, err = m.copyText(chunk.Data); err != nil {
		return nil, err
	}
	return &out, nil
}

// copyText follows the recipe on whole lines in the text format of COPY. After an error, it returns the rows before it.
func (m *machine) copyText(data []byte) (out []byte, rows int64, err error) {
	out = make([]byte, 0, len(data)+len(data)/2)
	var row []cell
	for line := range bytes.Lines(data) {
		if m.width > 0 {
			row = decodeLine(row[:0], bytes.TrimSuffix(line, []byte{'\n'}))
		}
		if len(row) != m.width {
			return out, rows, fmt.Errorf("a loaded row of %s has %d values, not %d", m.table, len(row), m.width)
		}
		admitted, err := m.admits(row)
		if err != nil {
			return out, rows, err
		}
		if !admitted {
			continue
		}
		cells, err := m.project(row, row, wholeRow)
		if err != nil {
			return out, rows, err
		}
		out, rows = appendLine(out, cells), rows+1
	}
	return out, rows, nil
}

func decodeLine(cells []cell, line []byte) []cell {
	plain := bytes.IndexByte(line, '\\') < 0
	for {
		end := bytes.IndexByte(line, '\t')
		if end < 0 {
			end = len(line)
		}
		c := cell{kind: lcr.Text, text: line[:end], encoded: line[:end]}
		switch {
		case plain:
		case string(c.text) == lcr.CopyNull:
			c.kind, c.text = lcr.Null, nil
		case bytes.IndexByte(c.text, '\\') >= 0:
			c.text = lcr.UnescapeCopy(c.text)
		}
		if cells = append(cells, c); end == len(line) {
			return cells
		}
		line = line[end+1:]
	}
}

func appendLine(out []byte, cells []cell) []byte {
	for i := range cells {
		if i > 0 {
			out = append(out, '\t')
		}
		switch c := &cells[i]; {
		case c.encoded != nil:
			out = append(out, c.encoded...)
		case c.kind != lcr.Text:
			out = append(out, lcr.CopyNull...)
		default:
			out = lcr.AppendCopy(out, c.text)
		}
	}
	return append(out, '\n')
}
