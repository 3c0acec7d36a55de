package envelope

import "bytes"

func arrayType(element *valueType) *valueType {
	items := element.orNull()
	t := &valueType{schema: schema{wire: wireArray, items: &items}, element: element}
	return t.withTextKey()
}

// elements returns what lies between the braces of an array that has at most one dimension, counted from 1.
func elements(text []byte) (list []byte, ok bool) {
	if len(text) < 2 || text[0] != '{' || text[1] == '{' || text[len(text)-1] != '}' {
		return nil, false
	}
	return text[1 : len(text)-1], true
}

// nextElement splits the first element off a list. A quoted one is unescaped into buffer.
func nextElement(list []byte, buffer *[]byte) (element []byte, null bool, rest []byte) {
	if list[0] != '"' {
		element, rest, _ = bytes.Cut(list, []byte(","))
		element = bytes.Trim(element, " ")
		return element, string(element) == "NULL", rest
	}
	*buffer, rest = unquote((*buffer)[:0], list)
	return *buffer, false, bytes.TrimPrefix(rest, []byte(","))
}

// unquote adds the content of the quoted string that text starts with.
func unquote(dst, text []byte) (_, rest []byte) {
	at := 1
	for ; at < len(text)-1 && text[at] != '"'; at++ {
		if text[at] == '\\' {
			at++
		}
		dst = append(dst, text[at])
	}
	return dst, text[min(at+1, len(text)):]
}

// appendElement adds an element, quoted as PostgreSQL does it.
func appendElement(dst, text []byte) []byte {
	if len(text) > 0 && !bytes.ContainsAny(text, "{},\"\\ \t\n\r\v\f") && !bytes.EqualFold(text, []byte("NULL")) {
		return append(dst, text...)
	}
	return appendQuoted(dst, text)
}

func appendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}

// printArray takes nil for a null element.
func printArray(items [][]byte) []byte {
	text := []byte("{")
	for i, item := range items {
		if i > 0 {
			text = append(text, ',')
		}
		if item == nil {
			text = append(text, "NULL"...)
		} else {
			text = appendElement(text, item)
		}
	}
	return append(text, '}')
}
