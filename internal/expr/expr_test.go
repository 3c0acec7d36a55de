package expr_test

import (
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/expr"
	"github.com/millrace-db/millrace/internal/lcr"
)

var table = &lcr.Table{
	Columns: []lcr.Column{
		{Name: "i", Type: "integer"}, {Name: "t", Type: "text"}, {Name: "j", Type: "jsonb"}, {Name: "d", Type: "date"},
		{Name: "e", Type: "public.mood"}, {Name: "pair", Type: "public.pair"},
		{Name: "turkish", Type: "text", Collation: `"tr-x-icu"`}, {Name: "loose", Type: "text", Collation: "public.loose"},
	},
	Needs: []lcr.Object{
		{Kind: lcr.ObjectEnum, Schema: "public", Name: "mood", Labels: []string{"sad", "ok"}},
		{Kind: lcr.ObjectComposite, Schema: "public", Name: "pair"},
		{Kind: lcr.ObjectCollation, Schema: "public", Name: "loose", Statements: []string{"(deterministic = false)"}},
	},
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "expected a column or a value, but found the end",
		"t = 'open":                        "a ' is not closed",
		"i = 1; DROP":                      "the character ';'",
		"i = 1 i":                          "expected an operator",
		"1 < i < 3":                        "cannot be chained",
		"i IN ()":                          "expected a column or a value",
		"i IN (SELECT 1)":                  `found "select"`,
		"i = 1x":                           "1x is not a number",
		"i = 1e999999999":                  "is not a number",
		"i = 'one'":                        `"one" is not a value of type integer`,
		"i = t":                            "cannot compare integer and text",
		"i AND true":                       "expected a condition",
		"i > 1 / 0":                        "division by zero",
		"t < 'm'":                          "the order of text depends on",
		"t LIKE t":                         "must be a constant",
		`t LIKE 'a\'`:                      "ends with its escape",
		"t::varchar(3) = 'a'":              "cannot have a length",
		"md5(t) = ''":                      "the function md5 is not supported",
		"lower(t, t)":                      "does not take 2 arguments",
		"lower(turkish)":                   "the case of text depends on",
		"loose = 'a'":                      "cannot compare text COLLATE public.loose",
		"j = '{}'":                         "jsonb",
		"pair IS NULL":                     "composite",
		"e = 'glad'":                       `"glad" is not a value of type public.mood`,
		"d > 'today'":                      "write it as in 2024-12-31",
		"d > '2023-02-29'":                 "is not a date",
		"d > current_date":                 "the same result for a row at any time",
		strings.Repeat("(", 200):           "nested more than 100 deep",
		strings.Repeat("i+", 50_000) + "i": "more than 20000 words",
		strings.Repeat("(", 40) + "i=1" + strings.Repeat(") IN (true, false)", 40): "too complex",
	} {
		if _, _, err := compile(text, table); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %s", text, err, want)
		}
	}
}

func TestALabelNewerThanTheDefinition(t *testing.T) {
	for text, want := range map[string]string{"e = 'ok'": "f", "e <> 'ok'": "t", "e > 'ok'": failed} {
		_, program, err := compile(text, table)
		must(t, err)
		if got := evaluate(program, expr.Row{[]byte("glad")}); got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}
