package pipeline

import (
	"slices"
	"testing"

	"github.com/millrace-db/millrace/internal/config"
)

func TestNoTableTakesAFeedsOwnTopic(t *testing.T) {
	route := config.Route{From: "prod", To: "lake"}
	p := &Pipeline{config: &config.Config{
		Name: "shop", Kafka: new(config.Kafka), Routes: []config.Route{route},
		Sites: map[string]config.Site{"prod": {}, "lake": {Feed: new(config.Feed)}, "pond": {Feed: new(config.Feed)}},
	}}
	for _, topic := range []string{"shop.lake.feed", "shop.pond.feed", "shop.prod.trail"} {
		if reserved := p.feed(route).Reserved; !slices.Contains(reserved, topic) {
			t.Errorf("%s is not among %v", topic, reserved)
		}
	}
}
