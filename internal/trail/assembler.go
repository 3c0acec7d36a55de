package trail

import (
	"bytes"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// mostPartials bounds what killed writers leave unfinished.
const mostPartials = 16

type partial struct {
	writer, number int64
	offset         int64 // of the first fragment
	pieces         [][]byte
}

// assembler joins fragments, which several writers may interleave.
type assembler struct {
	partials []*partial // oldest first
}

// add returns the whole record and its first offset once fragment completes it.
// A record whose start was not seen never completes.
func (a *assembler) add(fragment *lcr.Fragment, offset int64) (whole []byte, first int64) {
	at := slices.IndexFunc(a.partials, func(p *partial) bool {
		return p.writer == fragment.Writer && p.number == fragment.Number
	})
	if at < 0 && fragment.Index == 0 {
		if len(a.partials) == mostPartials {
			a.partials = slices.Delete(a.partials, 0, 1)
		}
		at = len(a.partials)
		a.partials = append(a.partials, &partial{writer: fragment.Writer, number: fragment.Number, offset: offset})
	}
	if at < 0 || fragment.Index != int64(len(a.partials[at].pieces)) {
		return nil, 0
	}
	p := a.partials[at]
	if p.pieces = append(p.pieces, fragment.Data); int64(len(p.pieces)) < fragment.Count {
		return nil, 0
	}
	a.partials = slices.Delete(a.partials, at, at+1)
	return bytes.Join(p.pieces, nil), p.offset
}
