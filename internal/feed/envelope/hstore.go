package envelope

import (
	"bytes"
	"encoding/json"
)

// hstoreType is a JSON object, in the order of the source's text.
func hstoreType() *valueType {
	t := textType(debezium + "data.Json").withTextKey()
	t.parse, t.print = parseHstore, appendHstore
	return t
}

func parseHstore(text []byte, s *scratch) (datum, fit) {
	s.bytes = append(s.bytes[:0], '{')
	for len(text) > 0 {
		var ok bool
		if text, ok = s.copyQuoted(text); ok {
			text, ok = bytes.CutPrefix(text, []byte("=>"))
		}
		if !ok {
			return datum{}, notAtAll
		}
		s.bytes = append(s.bytes, ':')
		if text, ok = bytes.CutPrefix(text, []byte("NULL")); ok {
			s.bytes = append(s.bytes, "null"...)
		} else if text, ok = s.copyQuoted(text); !ok {
			return datum{}, notAtAll
		}
		if text = bytes.TrimPrefix(text, []byte(", ")); len(text) > 0 {
			s.bytes = append(s.bytes, ',')
		}
	}
	s.bytes = append(s.bytes, '}')
	return datum{bytes: s.bytes}, exactly
}

// copyQuoted moves the quoted string that text starts with into s.bytes, as JSON.
func (s *scratch) copyQuoted(text []byte) (rest []byte, ok bool) {
	if len(text) == 0 || text[0] != '"' {
		return nil, false
	}
	s.word, rest = unquote(s.word[:0], text)
	s.bytes = appendJSONString(s.bytes, s.word)
	return rest, true
}

func appendHstore(dst []byte, d datum) []byte {
	tokens, separators := json.NewDecoder(bytes.NewReader(d.bytes)), [2]string{", ", "=>"}
	_, _ = tokens.Token() // the brace
	for i := 0; tokens.More(); i++ {
		token, err := tokens.Token()
		if err != nil {
			break
		}
		if i > 0 {
			dst = append(dst, separators[i%2]...)
		}
		if text, isText := token.(string); isText {
			dst = appendQuoted(dst, []byte(text))
		} else {
			dst = append(dst, "NULL"...)
		}
	}
	return dst
}
