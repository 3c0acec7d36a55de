package selection

import (
	"encoding/hex"
	"regexp"
	"strings"
	"unicode"
)

// Portable is a Condition in plain ASCII, whose meaning depends on no locale or encoding.
//
// It is tested against a table's subjects: "schema.table" for the table and for each
// partitioned table above it, and ":tablespace" if it has one.
type Portable struct {
	// Op is "any", "all" or "none" of Terms, or "pattern" for some subject matching one of Patterns.
	Op       string            `json:"op"`
	Terms    []Portable        `json:"terms,omitempty"`
	Patterns []PortablePattern `json:"patterns,omitempty"`
}

// PortablePattern matches a subject that passes both of its tests.
type PortablePattern struct {
	// Sieve is for LIKE, on the subject with its ASCII letters in lower case. It only saves compiling Hex.
	Sieve string `json:"sieve"`
	// Hex is a regular expression for the subject with each name in hexadecimal UTF-8.
	Hex string `json:"hex"`
}

func portable(op string, conditions []Condition) Portable {
	p := Portable{Op: op}
	for _, c := range conditions {
		p.Terms = append(p.Terms, c.Portable())
	}
	return p
}

// Portable implements Condition.
func (a Any) Portable() Portable { return portable("any", a) }

// Portable implements Condition.
func (a All) Portable() Portable { return portable("all", a) }

// Portable implements Condition.
func (n None) Portable() Portable { return portable("none", n) }

// Portable implements Condition.
func (s Set) Portable() Portable {
	p := Portable{Op: "all"}
	if len(s.include) > 0 {
		p.Terms = append(p.Terms, portablePatterns(s.include))
	}
	if len(s.exclude) > 0 {
		p.Terms = append(p.Terms, Portable{Op: "none", Terms: []Portable{portablePatterns(s.exclude)}})
	}
	return p
}

var anythingTwice = regexp.MustCompile(`%+`)

func portablePatterns(patterns []pattern) Portable {
	all := Portable{Op: "pattern"}
	for _, p := range patterns {
		left, separator, right := p.schema.portable(), ".", p.table.portable()
		if p.tablespace != nil {
			separator, right = ":", p.tablespace.portable()
		}
		all.Patterns = append(all.Patterns, PortablePattern{
			Sieve: anythingTwice.ReplaceAllString(left.Sieve+separator+right.Sieve, "%"),
			Hex:   "^" + left.Hex + "[" + separator + "]" + right.Hex + "$",
		})
	}
	return all
}

func (p part) portable() (whole PortablePattern) {
	for _, piece := range token.FindAllString(p.canonical, -1) {
		if piece == "*" {
			whole.Sieve, whole.Hex = whole.Sieve+"%", whole.Hex+"(?:[0-9a-f][0-9a-f])*"
			continue
		}
		exact := piece[0] == '"'
		if exact {
			piece = unquote(piece)
		}
		for _, r := range piece {
			next := portableRune(r, exact)
			whole.Sieve, whole.Hex = whole.Sieve+next.Sieve, whole.Hex+next.Hex
		}
	}
	return whole
}

func portableRune(r rune, exact bool) PortablePattern {
	var spellings []string
	sieve := strings.ToLower(string(r))
	for form := r; len(spellings) == 0 || form != r && !exact; form = unicode.SimpleFold(form) {
		spellings = append(spellings, hex.EncodeToString([]byte(string(form))))
		if form > unicode.MaxASCII || !unicode.IsLetter(form) && !unicode.IsDigit(form) {
			sieve = "%"
		}
	}
	return PortablePattern{Sieve: sieve, Hex: "(?:" + strings.Join(spellings, "|") + ")"}
}
