package lcr

import (
	"encoding/json"
	"strings"
)

// deepest is more than any record that Millrace writes, though a Table's schema is recursive.
const deepest = 32

// outline passes over a value of one Avro type without building it. Goavro allocates as many items as an
// array claims to have, so a record must be seen to hold what it claims before goavro may read it.
type outline func(s *scanner, depth int)

// outlineOf takes a schema that goavro has accepted, and that has only the types of the control records.
func outlineOf(schema string) outline {
	var node any
	_ = json.Unmarshal([]byte(schema), &node)
	number, text := func(s *scanner, _ int) { s.long() }, func(s *scanner, _ int) { s.bytes() }
	return outlines{"int": number, "long": number, "string": text, "bytes": text, "boolean": func(s *scanner, _ int) { s.byte() }}.of(node)
}

// outlines are by the name of their type.
type outlines map[string]outline

func (known outlines) of(node any) outline {
	definition, defines := node.(map[string]any)
	switch {
	case !defines:
		name := bareName(node)
		return func(s *scanner, depth int) { known[name](s, depth) }
	case definition["type"] == "array":
		item := known.of(definition["items"])
		return func(s *scanner, depth int) {
			if depth > deepest {
				s.fail()
			}
			s.each(func() { item(s, depth+1) })
		}
	case definition["type"] == "record":
		var fields []outline
		for _, field := range definition["fields"].([]any) {
			fields = append(fields, known.of(field.(map[string]any)["type"]))
		}
		record := func(s *scanner, depth int) {
			for _, field := range fields {
				field(s, depth)
			}
		}
		known[bareName(definition["name"])] = record
		return record
	}
	return known.of(definition["type"])
}

// bareName leaves out the one namespace, which a schema may or may not spell out.
func bareName(node any) string {
	name := node.(string)
	return name[strings.LastIndexByte(name, '.')+1:]
}
