package ctas

import "slices"

// Relations returns the names, without their schemas, of the tables and views that a plain statement's query names.
// It cannot see into a view or a function.
func Relations(text string) (names []string, ok bool) {
	query, ok := Query(text)
	if !ok {
		return nil, false
	}
	tokens, _ := scan(query)
	s := statement(tokens)
	type level struct{ selects, inFrom bool }
	levels := []level{{}}
	var own []string // those that WITH defines
	for i, expected := 0, false; i < len(s); i++ {
		top := &levels[len(levels)-1]
		wasExpected := expected
		switch expected = false; {
		case s.is(i, "(", "["):
			levels, expected = append(levels, level{inFrom: wasExpected}), wasExpected
		case s.is(i, ")", "]"):
			levels = levels[:max(len(levels)-1, 1)]
		case s.isKeyword(i, "select"):
			*top = level{selects: true}
		case s.isKeyword(i, "from") && top.selects && !s.is(i-1, "distinct"):
			top.inFrom, expected = true, true
		case s.isKeyword(i, "join", "table") || s.is(i, ",") && top.inFrom || wasExpected && s.is(i, "only", "lateral"):
			expected = true
		case s.isKeyword(i, "where", "group", "order", "window", "union", "intersect", "except") ||
			s.is(i, "with") && !s.is(i+1, "ordinality") || s.is(i, "values") && s.is(i+1, "("):
			top.inFrom = false
		case !s.isName(i):
		case wasExpected && s.is(i+1, "."):
			i, expected = i+1, true
		case wasExpected && !s.is(i+1, "(") && (s.is(i-1, ".") || !slices.Contains(own, s[i].text)):
			names = append(names, s[i].text)
		}
		// A query of WITH counts from its end, since inside it the name can still be a table's.
		if name, closes := s.defines(i); closes && len(levels) == 1 {
			own = append(own, name)
		}
	}
	return names, true
}

// defines returns the name of the WITH query that ends at i, if one does.
func (s statement) defines(i int) (name string, found bool) {
	if !s.is(i, ")") {
		return "", false
	}
	i = s.opening(i) - 1
	for s.is(i, "materialized", "not") {
		i--
	}
	if !s.is(i, "as") {
		return "", false
	}
	if i--; s.is(i, ")") {
		i = s.opening(i) - 1
	}
	if !s.is(i-1, "with", "recursive", ",") {
		return "", false
	}
	return s[i].text, true
}

// opening returns the parenthesis that the one at i closes.
func (s statement) opening(i int) int {
	for depth := 0; i > 0; i-- {
		if s.is(i, ")") {
			depth++
		} else if s.is(i, "(") {
			if depth--; depth == 0 {
				break
			}
		}
	}
	return i
}
