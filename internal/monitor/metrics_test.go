package monitor

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	seriesPattern = regexp.MustCompile(`\b(millrace_\w+)(\{[^}]*\})?`)
	labelPattern  = regexp.MustCompile(`(\w+)(?:=|=~|!=|!~)"`)
)

func definitions() map[string]definition {
	all := map[string]definition{}
	for _, c := range counters {
		all[c.name] = c.definition
	}
	for _, g := range gauges {
		all[g.name] = g.definition
	}
	return all
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile("../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestRulesAndDocsNameOnlyMetricsAndLabelsThatExist(t *testing.T) {
	all := definitions()
	for _, path := range []string{"deploy/alerts.yml", "deploy/alerts_test.yml", "docs/monitoring.md", ".github/workflows/ci.yml"} {
		found := seriesPattern.FindAllStringSubmatch(read(t, path), -1)
		if found == nil {
			t.Errorf("%s names no metric", path)
		}
		for _, series := range found {
			d, exists := all[series[1]]
			if !exists {
				t.Errorf("%s names %s, which does not exist", path, series[1])
			}
			for _, label := range labelPattern.FindAllStringSubmatch(series[2], -1) {
				if label[1] != "instance" && !slices.Contains(d.labels, label[1]) {
					t.Errorf("%s: %s has no label %s", path, series[1], label[1])
				}
			}
		}
	}
}

func TestEveryMetricIsDocumentedAndEveryAlertTestedToo(t *testing.T) {
	docs, tests := read(t, "docs/monitoring.md"), read(t, "deploy/alerts_test.yml")
	for name := range definitions() {
		if !strings.Contains(docs, "`"+name+"`") {
			t.Errorf("the docs lack %s", name)
		}
	}
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "deploy/alerts.yml"), -1) {
		if name := alert[1]; !strings.Contains(docs, "`"+name+"`") || !strings.Contains(tests, "alertname: "+name+"\n") {
			t.Errorf("%s is not in the docs, or never fires in a test", name)
		}
	}
}
