package config

import (
	"strings"
	"testing"
)

const feedSample = `name: shop
kafka: {brokers: [localhost:9092]}
sites:
  prod: {url: "postgres://app@prod/shop"}
  east: {url: "postgres://app@east/shop"}
  pond: {feed: {format: json}}
  lake:
    feed: {registry: "https://app:hunter2@registry"}
routes:
  - from: prod
    to: lake
`

func TestFeedDefaults(t *testing.T) {
	config := mustLoad(t, feedSample)
	if feed := config.Sites["lake"].Feed; feed.Prefix != "shop" || feed.Format != "avro" || feed.Decimals != "precise" ||
		feed.Registry == nil || config.Sites["prod"].Database() != "shop" {
		t.Errorf("got %+v", feed)
	}
}

func TestFeedMistakes(t *testing.T) {
	const registry, route = `registry: "https://app:hunter2@registry"`, "to: lake"
	for _, c := range []struct{ old, typed, want string }{
		{"kafka: {brokers: [localhost:9092]}", "", "needs a real Kafka"},
		{registry, "", "one place for its schemas"},
		{registry, registry + ", serve_registry: 127.0.0.1:8081", "one place for its schemas"},
		{registry, registry + ", format: json", "needs no registry"},
		{registry, "serve_registry: 8081", "must be host:port"},
		{"https://app", "ftp://app", "http"},
		{registry, "registry: {url: 'https://registry', password: hunter2, ca_file: /nowhere}", "ca_file must name"},
		{registry, registry + ", topic_prefix: a..b", "cannot start a Kafka topic"},
		{registry, registry + ", partitions: 0", "partitions must be"},
		{registry, registry + ", format: jsno", `the nearest is "json"`},
		{"  lake:\n", "  lake:\n    url: postgres://lake/shop\n", "either a database or a feed"},
		{route, route + "\n  - {from: pond, to: east}", "can only be a route's target"},
		{route, route + "\n  - {from: east, to: lake}", "already has a route"},
		{route, route + "\n  - {from: east, to: pond}", "would write the same topics"},
		{route, route + "\n    lanes: 2", "one lane"},
		{route, route + "\n    on_error: queue", "no rows for a change to conflict with"},
		{route, route + "\n    ctas: statement", "cannot run a query"},
		{route, route + "\n    instantiate: data", "remove instantiate: data"},
		{route, route + "\n    rules: [{table: public.big, old_rows: key}]", "whole old rows"},
	} {
		_, err := load(t, strings.Replace(feedSample, c.old, c.typed, 1))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q:\n got %v\nwant %s", c.typed, err, c.want)
		}
	}
}
