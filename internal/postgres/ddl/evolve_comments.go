package ddl

import (
	"regexp"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// commented is what a comment is on, in terms that outlast a rename of its piece. It is empty for the piece itself.
type commented struct {
	noun, name string
	column     int32
}

var partPattern = regexp.MustCompile(`^(CONSTRAINT|INDEX|SEQUENCE|RULE|TYPE) (?:(?:` + identifierPattern + `)\.)?(` + identifierPattern + `)`)

func commentedBy(p *lcr.Piece, c lcr.Comment) commented {
	match := partPattern.FindStringSubmatch(c.On)
	if c.Column != 0 || match == nil || match[1] == noun(p) || match[1] == "TYPE" && p.Kind == lcr.ObjectDomain {
		return commented{column: c.Column}
	}
	return commented{noun: match[1], name: match[2]}
}

func (c commented) on(p *lcr.Piece) string {
	switch {
	case c.column != 0:
		if field, found := memberNumbered(p.Fields, c.column); found {
			return "COLUMN " + session.Table(p.Name) + "." + session.Identifier(field.Name)
		}
		return ""
	case c.noun == "":
		return designate(p)
	case c.noun == "CONSTRAINT", c.noun == "RULE":
		return words(c.noun, c.name, "ON", when(p.Kind == lcr.ObjectDomain, "DOMAIN"), session.Table(p.Name))
	}
	return c.noun + " " + session.Identifier(p.Name.Schema) + "." + c.name
}

// Recomment returns the statements that take a piece from its former comments to its own. Its Name and
// Fields are the target's, for a table too. A removal fails if the part has gone along with its comment.
func Recomment(p *lcr.Piece, former []lcr.Comment) (removals, settings []string) {
	had, has := map[commented]string{}, map[commented]bool{}
	for _, c := range former {
		had[commentedBy(p, c)] = c.Text
	}
	for _, c := range p.Comments {
		part := commentedBy(p, c)
		if has[part] = true; had[part] != c.Text && part.on(p) != "" {
			settings = append(settings, "COMMENT ON "+part.on(p)+" IS "+session.Literal(c.Text))
		}
	}
	for _, c := range former {
		if part := commentedBy(p, c); !has[part] && part.on(p) != "" {
			removals = append(removals, "COMMENT ON "+part.on(p)+" IS NULL")
		}
	}
	return removals, settings
}
