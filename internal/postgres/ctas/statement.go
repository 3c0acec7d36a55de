package ctas

import "slices"

// Plain reports whether text is exactly one CREATE TABLE ... AS or SELECT ... INTO whose query only reads.
// When in doubt it says no.
func Plain(text string) bool {
	_, ok := Query(text)
	return ok
}

// Query returns the query of a plain statement, with no comment at either end and its parentheses in pairs.
func Query(text string) (query string, ok bool) {
	all, ok := scan(text)
	s := statement(all).trimmed()
	if !ok || !s.onlyReads() {
		return "", false
	}
	if s.is(0, "create") {
		if s = s.afterAs(); !s.isQuery() {
			return "", false
		}
		return text[s[0].from:s[len(s)-1].to], true
	}
	from, to := s.intoClause()
	if !s.isQuery() || from < 0 {
		return "", false
	}
	return text[s[0].from:s[from].from] + text[s[to-1].to:s[len(s)-1].to], true
}

type statement []token

// is reports whether one of these keywords or symbols is at i.
func (s statement) is(i int, texts ...string) bool {
	return 0 <= i && i < len(s) && s[i].kind <= word && slices.Contains(texts, s[i].text)
}

// isKeyword leaves out the places where any word is a name.
func (s statement) isKeyword(i int, words ...string) bool {
	return s.is(i, words...) && !s.is(i-1, ".", "as")
}

func (s statement) isName(i int) bool {
	return i < len(s) && (s[i].kind == word || s[i].kind == quotedName)
}

func (s statement) isQuery() bool { return s.is(0, "select", "with", "values", "table", "(") }

func (s statement) trimmed() statement {
	for s.is(0, ";") {
		s = s[1:]
	}
	for s.is(len(s)-1, ";") {
		s = s[:len(s)-1]
	}
	return s
}

// onlyReads reports whether this is one whole statement that neither writes nor locks rows.
func (s statement) onlyReads() bool {
	depth := 0
	for i := range s {
		switch {
		case s.is(i, "("):
			depth++
		case s.is(i, ")"):
			depth--
		}
		if depth < 0 || s.is(i, ";") || s.isKeyword(i, "insert", "update", "delete", "merge") {
			return false
		}
	}
	return depth == 0
}

// afterAs returns the query of a CREATE TABLE AS, or nothing.
func (s statement) afterAs() statement {
	if !s.is(1, "table") && (!s.is(1, "unlogged") || !s.is(2, "table")) {
		return nil
	}
	switch end := len(s); {
	case s.is(end-2, "with") && s.is(end-1, "data"):
		s = s[:end-2]
	case s.is(end-3, "with") && s.is(end-2, "no") && s.is(end-1, "data"):
		s = s[:end-3]
	}
	for i, depth := 0, 0; i < len(s); i++ {
		switch {
		case s.is(i, "("):
			depth++
		case s.is(i, ")"):
			depth--
		case depth == 0 && s.isKeyword(i, "as"):
			return s[i+1:]
		}
	}
	return nil
}

// intoClause returns where the INTO of a permanent table starts and ends, or -1.
func (s statement) intoClause() (from, to int) {
	for from < len(s) && !s.isKeyword(from, "into") {
		from++
	}
	to = from + 1
	// These words can also be the table's name, which only a reserved word may follow.
	prefix := s.is(to+1, "table") || s.isName(to+1) && !s.is(to+1,
		"from", "where", "group", "having", "window", "union", "intersect", "except", "order", "limit", "offset", "fetch", "for")
	switch {
	case prefix && s.is(to, "temp", "temporary", "local", "global"):
		return -1, -1
	case prefix && s.is(to, "unlogged"):
		to++
	}
	if s.is(to, "table") {
		to++
	}
	for s.isName(to) && s.is(to+1, ".") {
		to += 2
	}
	if !s.isName(to) || s.is(to+1, "&") { // That starts a name with Unicode escapes.
		return -1, -1
	}
	return from, to + 1
}
