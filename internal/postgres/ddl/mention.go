package ddl

import (
	"regexp"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
)

const identifierPattern = `"(?:[^"]|"")+"|[A-Za-z_[:^ascii:]][\w$[:^ascii:]]*`

var mentionPattern = regexp.MustCompile(`(?:(` + identifierPattern + `)\s*\.\s*)?(` + identifierPattern + `)(\s*\()?`)

// mention is a name in a function's text.
type mention struct {
	schema, name string
	called       bool
}

// mentions finds the names in a function's text. It looks inside strings too,
// for the sake of nextval('name') and dynamic SQL.
func mentions(body string) []mention {
	var found []mention
	for _, match := range mentionPattern.FindAllStringSubmatch(body, -1) {
		found = append(found, mention{unquote(match[1]), unquote(match[2]), match[3] != ""})
	}
	return found
}

// unquote spells an identifier as the catalog does.
func unquote(identifier string) string {
	if strings.HasPrefix(identifier, `"`) {
		return strings.ReplaceAll(identifier[1:len(identifier)-1], `""`, `"`)
	}
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' { // The server folds no other letters.
			return r - 'A' + 'a'
		}
		return r
	}, identifier)
}

// resolve picks, from the objects that have its name, those that the mention may
// mean. The search_path is unknown, so it prefers the caller's schema and public.
func (m mention) resolve(namesakes []*candidate, callerSchema string) []*candidate {
	var near, far []*candidate
	for _, c := range namesakes {
		switch {
		case c.Schema == "" || c.Kind == lcr.ObjectFunction && !m.called:
		case m.schema != "" && m.schema != c.Schema:
		case c.Schema == callerSchema || c.Schema == "public":
			near = append(near, c)
		default:
			far = append(far, c)
		}
	}
	if len(near) > 0 {
		return near
	}
	return far
}
