package target

import "testing"

func TestOnlyTypesThatNeverRoundHoldAnother(t *testing.T) {
	for _, c := range []struct {
		target, source string
		want           bool
	}{
		{"bigint", "integer", true},
		{"smallint", "bigint", true}, // an overflow is an error
		{"numeric(20,2)", "integer", true},
		{"numeric(20,-2)", "integer", false},
		{"double precision", "bigint", false},
		{"numeric(12,4)", "numeric(10,2)", true},
		{"numeric(12,1)", "numeric(10,2)", false},
		{"numeric(30,10)", "numeric", false},
		{"numeric", "numeric(10,2)", true},
		{"integer", "numeric(5,0)", false},
		{"double precision", "real", true},
		{"real", "double precision", false},
		{"text", "uuid", true},
		{"character varying(20)", "character varying(10)", true},
		{"character varying(5)", "text", false}, // it would drop trailing spaces
		{"character(20)", "character varying(10)", false},
		{"timestamp(6) with time zone", "timestamp with time zone", true},
		{"timestamp(0) with time zone", "timestamp with time zone", false},
		{"timestamp without time zone", "timestamp with time zone", false},
		{"bigint[]", "integer[]", true},
		{"bigint[]", "integer", false},
		{"jsonb", "json", false},
	} {
		if got := holds(c.target, c.source); got != c.want {
			t.Errorf("%s holds %s: got %t", c.target, c.source, got)
		}
	}
}

func TestPromotionPointIsTheLastSwitch(t *testing.T) {
	const history = "1\t0/3000158\tno recovery target specified\n\n2\t0/5000000\tno recovery target specified\n"
	if point, found := promotionPoint(history, "2"); !found || point.String() != "0/5000000" {
		t.Errorf("got %s, %t", point, found)
	}
	if _, found := promotionPoint(history, "1"); found {
		t.Error("a server that was promoted twice may have taken writes between")
	}
}
