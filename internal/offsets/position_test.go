package offsets

import "testing"

func TestLSNText(t *testing.T) {
	for text, want := range map[string]LSN{
		"0/0": {}, "16/B374D848": {Low: 0x16_B374D848}, "FFFFFFFF/FFFFFFFF": {Low: 1<<64 - 1}, "A/0/1": {High: 10, Low: 1},
	} {
		if got, err := ParseLSN(text); got != want || err != nil || want.String() != text {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "16", "16/", "G/0", "-1/0", "100000000/0", "0/100000000", "1/2/3/4"} {
		if got, err := ParseLSN(text); err == nil {
			t.Errorf("%q was read as %s", text, got)
		}
	}
}

func TestPositionsAreOrdered(t *testing.T) {
	rising := []Position{{}, {LSN{Low: 1}, 0}, {LSN{Low: 1}, 9}, {LSN{Low: 2}, 0}, {LSN{Low: 1 << 63}, 0}, {LSN{High: 1}, 0}}
	for i, a := range rising {
		for j, b := range rising {
			if a.Before(b) != (i < j) {
				t.Errorf("%s before %s: got %t", a, b, a.Before(b))
			}
		}
	}
}
