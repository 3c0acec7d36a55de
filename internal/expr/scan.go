package expr

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// mostTokens also bounds the depth of a chain such as a + b + c, which the parser builds without nesting.
const mostTokens = 20_000

type tokenKind int

const (
	endToken  tokenKind = iota
	wordToken           // in lower case
	nameToken           // a name in double quotes, without them
	stringToken
	numberToken
	symbolToken
)

type token struct {
	kind tokenKind
	text string
}

// lexeme has a group for each kind of token, in their order, after one for what lies between tokens.
var lexeme = regexp.MustCompile(`^(?:(\s+|--.*)|([A-Za-z_\pL][\w$\pL\pM]*)|"((?:[^"]|"")+)"|'((?:[^']|'')*)'|` +
	`((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\w*)|(<>|<=|>=|!=|::|\|\||[-+*/%<>=(),]))`)

func scan(text string) (tokens []token, err error) {
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return nil, errors.New("it is not plain text in UTF-8")
	}
	for text != "" {
		match := lexeme.FindStringSubmatchIndex(text)
		switch next, _ := utf8.DecodeRuneInString(text); {
		case match == nil && (next == '\'' || next == '"'):
			return nil, fmt.Errorf("a %c is not closed", next)
		case match == nil:
			return nil, fmt.Errorf("the character %q is not supported outside quotes", next)
		case len(tokens) >= mostTokens:
			return nil, fmt.Errorf("it has more than %d words and signs", mostTokens)
		}
		for kind := wordToken; kind <= symbolToken; kind++ {
			if from, to := match[2*kind+2], match[2*kind+3]; from >= 0 {
				tokens = append(tokens, newToken(kind, text[from:to]))
			}
		}
		text = text[match[1]:]
	}
	return tokens, nil
}

func newToken(kind tokenKind, text string) token {
	switch {
	case kind == wordToken:
		text = strings.Map(lowerASCII, text)
	case kind == nameToken:
		text = strings.ReplaceAll(text, `""`, `"`)
	case kind == stringToken:
		text = strings.ReplaceAll(text, "''", "'")
	case text == "!=":
		text = "<>"
	}
	return token{kind, text}
}

// keyword is the token's text if it can be part of the syntax, or else empty.
func (t token) keyword() string {
	if t.kind == wordToken || t.kind == symbolToken {
		return t.text
	}
	return ""
}
