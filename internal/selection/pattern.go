package selection

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/millrace-db/millrace/internal/lcr"
)

// pattern is one entry of a Set.
type pattern struct {
	typed         string
	exclude       bool
	schema, table part
	tablespace    *part // if set, it stands in for the other two
}

// part is the text on one side of a pattern's dot.
type part struct {
	canonical string
	matcher   *regexp.Regexp
}

const tablespacePrefix = "tablespace:"

var (
	bare = regexp.MustCompile(`[\pL\pM\pN_$#@-]+`)
	// token is a quoted name, a run of wildcards, a bare name, or any one other character.
	token = regexp.MustCompile(`(?s)"(?:[^"]|"")*"|\*+|` + bare.String() + `|.`)
)

func parsePattern(text string) (pattern, error) {
	p := pattern{typed: strings.TrimSpace(text)}
	rest, exclude := strings.CutPrefix(p.typed, "!")
	p.exclude, rest = exclude, strings.TrimSpace(rest)
	if n := len(tablespacePrefix); len(rest) >= n && strings.EqualFold(rest[:n], tablespacePrefix) {
		pieces := token.FindAllString(strings.TrimSpace(rest[n:]), -1)
		if len(pieces) == 0 {
			return p, errors.New("a name is missing: write tablespace:NAME")
		}
		name, err := parsePart(pieces)
		p.tablespace = &name
		return p, err
	}

	sides := [][]string{nil}
	for _, piece := range token.FindAllString(rest, -1) {
		if piece == "." {
			sides = append(sides, nil)
			continue
		}
		sides[len(sides)-1] = append(sides[len(sides)-1], piece)
	}
	parts := make([]part, len(sides))
	for i, pieces := range sides {
		var err error
		if parts[i], err = parsePart(pieces); err != nil {
			return p, err
		}
	}
	switch {
	case len(parts) == 1:
		return p, errors.New("write schema.table, such as public.orders, public.* or *.*, or else tablespace:NAME")
	case len(parts) > 2:
		return p, errors.New("write schema.table, with double quotes around a name that holds a dot")
	}
	p.schema, p.table = parts[0], parts[1]
	return p, nil
}

func parsePart(pieces []string) (part, error) {
	if len(pieces) == 0 {
		return part{}, errors.New("a name is missing: write schema.table")
	}
	var canonical, expression strings.Builder
	for _, piece := range pieces {
		switch {
		case piece == `"`:
			return part{}, errors.New("a double quote is not closed")
		case piece == `""`:
			return part{}, errors.New("a quoted name is empty")
		case piece[0] == '"':
			canonical.WriteString(piece)
			expression.WriteString(regexp.QuoteMeta(unquote(piece)))
		case piece[0] == '*':
			canonical.WriteString("*")
			expression.WriteString(".*")
		case !bare.MatchString(piece):
			return part{}, fmt.Errorf("%q needs double quotes around its name; the only wildcard is *", piece)
		default:
			folded := strings.Map(lower, piece)
			canonical.WriteString(folded)
			expression.WriteString("(?i:" + regexp.QuoteMeta(folded) + ")")
		}
	}
	matcher, err := regexp.Compile("(?s)^" + expression.String() + "$")
	return part{canonical.String(), matcher}, err
}

func unquote(name string) string { return strings.ReplaceAll(name[1:len(name)-1], `""`, `"`) }

// lower leaves alone a letter such as İ, which its lower case would not match.
func lower(r rune) rune {
	if l := unicode.ToLower(r); strings.EqualFold(string(l), string(r)) {
		return l
	}
	return r
}

func (p pattern) String() string {
	text := p.schema.canonical + "." + p.table.canonical
	if p.tablespace != nil {
		text = tablespacePrefix + p.tablespace.canonical
	}
	if p.exclude {
		return "!" + text
	}
	return text
}

func (p pattern) covers(table lcr.Listing) bool {
	if p.tablespace != nil {
		return table.Tablespace != "" && p.tablespace.matcher.MatchString(table.Tablespace)
	}
	return p.names(table.Name) || slices.ContainsFunc(table.Parents, p.names)
}

func (p pattern) names(name lcr.Name) bool {
	return p.schema.matcher.MatchString(name.Schema) && p.table.matcher.MatchString(name.Table)
}
