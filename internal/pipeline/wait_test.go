package pipeline

import (
	"slices"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/config"
)

func TestUpstreamFirst(t *testing.T) {
	routes := func(text string) (routes []config.Route) {
		for _, route := range strings.Fields(text) {
			routes = append(routes, config.Route{From: route[:1], To: route[1:]})
		}
		return routes
	}
	same := func(a, b config.Route) bool { return routeName(a) == routeName(b) }
	for given, want := range map[string]string{
		"":         "",
		"ac ab":    "ac ab",
		"cd bc ab": "ab bc cd",
		"cd ac bc": "ac bc cd",
		"bc xy ab": "xy ab bc",
	} {
		input := routes(given)
		if got := upstreamFirst(input); !slices.EqualFunc(got, routes(want), same) || !slices.EqualFunc(input, routes(given), same) {
			t.Errorf("%q: got %v, and left %v; want %q", given, got, input, want)
		}
	}
}
