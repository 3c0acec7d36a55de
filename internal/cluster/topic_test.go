package cluster

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/finding"
	"github.com/millrace-db/millrace/internal/retry"
)

func TestNewTopicsSuitTheCluster(t *testing.T) {
	for _, c := range []struct {
		brokers int
		policy  Policy
		want    string // replicas/in sync, or nothing if it cannot be had
	}{
		{1, Policy{}, "1/1"}, {2, Policy{}, "2/1"}, {3, Policy{}, "3/2"}, {5, Policy{}, "3/2"},
		{5, Policy{Replicas: 5, MinInSync: 3}, "5/3"}, {3, Policy{Replicas: 1}, "1/1"}, {2, Policy{MinInSync: 2}, "2/2"},
		{2, Policy{Replicas: 3}, ""}, {1, Policy{MinInSync: 2}, ""},
	} {
		t.Run(fmt.Sprint(c.brokers, c.policy), func(t *testing.T) {
			brokers := kfake.MustCluster(kfake.NumBrokers(c.brokers))
			defer brokers.Close()
			client, err := kgo.NewClient(append(Access{Brokers: brokers.ListenAddrs()}.Options(), kgo.MetadataMinAge(10*time.Millisecond))...)
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			topic := Topic{Name: "t", Partitions: 2, Retention: Forever}
			if err = c.policy.Create(t.Context(), client, topic); c.want == "" {
				if !retry.IsFinal(err) || !strings.Contains(err.Error(), "lower topics.replicas") {
					t.Fatalf("got %v, want a final error with its way out", err)
				}
				return
			}
			found, _, errSurvey := Survey(t.Context(), client, topic)
			if err != nil || errSurvey != nil {
				t.Fatal(err, errSurvey)
			}
			if got := fmt.Sprint(found[0].Replicas, "/", found[0].Settings["min.insync.replicas"]); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
			if findings := found[0].Findings(); c.policy == (Policy{}) && findings != nil {
				t.Errorf("the defaults draw %v", findings)
			}
		})
	}
}

func TestFindings(t *testing.T) {
	set := func(key, value string) func(*Found) {
		return func(f *Found) { maps.Copy(f.Settings, map[string]string{key: value}) }
	}
	for _, c := range []struct {
		change func(*Found)
		want   string
	}{
		{set("retention.ms", "-1"), ""},
		{set("retention.ms", "9223372036854775807"), ""},
		{set("cleanup.policy", "compact"), "problem: topic t is compacted"},
		{func(f *Found) { f.Partitions = 4 }, "problem: topic t has 4 partitions and needs 5"},
		{func(f *Found) { f.Replicas, f.Settings["min.insync.replicas"] = 1, "1" }, "warning: topic t has a replication factor of 1 among 4 brokers"},
		{func(f *Found) { f.Settings = nil }, "warning: topic t has settings that this user cannot check"},
		{set("min.insync.replicas", "1"), "warning: topic t has min.insync.replicas=1"},
		{set("min.insync.replicas", "3"), "warning: topic t has min.insync.replicas=3"},
		{set("unclean.leader.election.enable", "true"), "warning: topic t allows unclean elections"},
		{set("retention.ms", "60000"), "warning: topic t keeps records for only 1m0s"},
		{func(f *Found) {
			f.Settings["cleanup.policy"], f.Settings["retention.ms"] = "compact", "60000"
			f.Want.Settings = f.Settings
		}, ""},
		{set("retention.bytes", "1000"), "warning: topic t drops records beyond 1000 bytes"},
		{set("max.message.bytes", "500000"), "warning: topic t takes no more than 500000 bytes"},
	} {
		topic := Topic{Name: "t", Partitions: 5, Retention: time.Hour}
		found := Found{Want: topic, Partitions: 5, Replicas: 3, Brokers: 4, Settings: Policy{}.settings(topic, 3)}
		c.change(&found)
		requireOnly(t, found.Findings(), c.want)
	}
}

func TestExposures(t *testing.T) {
	remote := []string{"kafka:9092"}
	requireOnly(t, Access{Brokers: remote, SASL: &SASL{Mechanism: Plain}}.Exposures(), "warning: sasl PLAIN sends its secret unencrypted")
	requireOnly(t, Access{Brokers: remote, SASL: &SASL{Mechanism: ScramSHA512}}.Exposures(), "")
	requireOnly(t, Access{Brokers: []string{"[::1]:9092"}, SASL: &SASL{Mechanism: Plain}}.Exposures(), "")
	requireOnly(t, Access{Brokers: remote, TLS: &TLS{}, SASL: &SASL{Mechanism: OAuthBearer, TokenURL: "http://login/token"}}.Exposures(), "warning: token_url")
}

// requireOnly wants one finding that starts so, or none.
func requireOnly(t *testing.T, findings []finding.Finding, want string) {
	t.Helper()
	if len(findings) != min(len(want), 1) || want != "" && !strings.HasPrefix(fmt.Sprint(findings[0].Level, ": ", findings[0].Message), want) {
		t.Errorf("got %v, want %q", findings, want)
	}
}
