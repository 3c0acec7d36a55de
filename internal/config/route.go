package config

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/millrace-db/millrace/internal/selection"
)

var (
	routeKeys = vocabulary{
		built:   []string{"from", "to", "tables", "lanes", "on_error", "rules"},
		planned: []string{"ctas", "mask_key"},
	}
	ruleKeys = vocabulary{
		built:   []string{"table", "old_rows"},
		planned: []string{"where", "drop", "rename", "mask", "resolve"},
	}
	onErrorValues = vocabulary{built: []string{"stop"}, planned: []string{"queue", "overwrite"}}
	oldRowsValues = vocabulary{built: []string{string(OldRowsFull), string(OldRowsKey)}}
)

func (d *document) routes(node *yaml.Node, sites map[string]Site) []Route {
	var routes []Route
	for _, item := range d.list(node, "routes") {
		route := d.route(item, sites)
		if d.err != nil {
			return nil
		}
		if err := checkRoute(route, routes, sites); err != nil {
			d.fail(item, "%v", err)
		}
		routes = append(routes, route)
	}
	return routes
}

func (d *document) route(node *yaml.Node, sites map[string]Site) Route {
	keys := d.section(node, "a route", routeKeys)
	names := vocabulary{built: slices.Sorted(maps.Keys(sites))}
	route := Route{
		From: d.choice(keys.required("from"), "site", names),
		To:   d.choice(keys.required("to"), "site", names),
	}
	if tables := keys.optional("tables"); tables != nil {
		route.Tables = d.tables(d.list(tables, "tables")...)
	}
	if lanes := keys.optional("lanes"); lanes != nil {
		d.checkLanes(lanes)
	}
	if onError := keys.optional("on_error"); onError != nil {
		d.choice(onError, "on_error value", onErrorValues)
	}
	if rules := keys.optional("rules"); rules != nil {
		for _, item := range d.items(rules) {
			route.Rules = append(route.Rules, d.rule(item))
		}
	}
	return route
}

func (d *document) checkLanes(node *yaml.Node) {
	switch lanes, err := strconv.Atoi(d.text(node, "lanes")); {
	case err != nil || lanes < 1:
		d.fail(node, "lanes must be a whole number, 1 or more")
	case lanes > 1:
		d.fail(node, "more than one lane is %s", notYet)
	}
}

func (d *document) rule(node *yaml.Node) Rule {
	keys := d.section(node, "a rule", ruleKeys)
	table := keys.required("table")
	if strings.HasPrefix(d.text(table, "table"), "!") {
		d.fail(table, "a rule's table cannot be an exclusion: those go under tables")
	}
	rule := Rule{Table: d.tables(table), Line: node.Line}
	if oldRows := keys.optional("old_rows"); oldRows != nil {
		rule.OldRows = OldRows(d.choice(oldRows, "old_rows value", oldRowsValues))
	}
	return rule
}

func (d *document) tables(nodes ...*yaml.Node) selection.Set {
	patterns := make([]string, len(nodes))
	for i, node := range nodes {
		patterns[i] = d.text(node, "a table pattern")
	}
	set, err := selection.Parse(patterns)
	if malformed, ok := errors.AsType[*selection.PatternError](err); ok {
		node := nodes[malformed.Index]
		d.fail(node, "the table pattern %s: %v", shown(node), malformed.Cause)
	}
	return set
}
