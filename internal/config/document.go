package config

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// document reads typed values from a YAML tree. It keeps the first mistake and
// returns empty values from there, so that its callers need not check each step.
type document struct {
	path  string
	lines []string
	root  *yaml.Node
	err   error
}

func (d *document) fail(at *yaml.Node, format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf("%s:%d: %s", d.path, at.Line, fmt.Sprintf(format, args...))
	}
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

type entry struct{ key, value *yaml.Node }

// entries returns a mapping's keys and values in order. No value at all counts as an empty mapping.
func (d *document) entries(node *yaml.Node, what string) []entry {
	if node.Kind != yaml.MappingNode && !isNull(node) {
		d.fail(node, "%s must hold keys, each written as key: value", what)
	}
	if d.err != nil {
		return nil
	}
	var entries []entry
	lines := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key := resolved(node.Content[i])
		// This comes before any key is quoted: inside {}, commas cut a password into keys.
		if key.Kind != yaml.ScalarNode || secretive.MatchString(key.Value) {
			d.fail(key, "%s has a value where a key belongs: leave a space after a key's colon, and %s", what, quotingAdvice)
		}
		if line, repeated := lines[key.Value]; repeated {
			d.fail(key, "the key %s is already on line %d", shown(key), line)
		}
		lines[key.Value] = key.Line
		entries = append(entries, entry{key, resolved(node.Content[i+1])})
	}
	return entries
}

// section is a mapping whose keys come from a vocabulary.
type section struct {
	document *document
	node     *yaml.Node
	what     string
	values   map[string]*yaml.Node
}

func (d *document) section(node *yaml.Node, what string, keys vocabulary) section {
	values := map[string]*yaml.Node{}
	for _, entry := range d.entries(node, what) {
		switch err := keys.check(entry.key.Value, "key", shown(entry.key)); {
		case err == nil:
		case node.Style&yaml.FlowStyle != 0 && entry.value.Value == "" && isNull(entry.value):
			// It is not quoted, since inside {} a comma makes a key of the rest of a secret.
			d.fail(entry.key, "%s has a value where a key belongs: leave a space after a key's colon, and put quotes around a value with a comma", what)
		default:
			d.fail(entry.key, "%v", err)
		}
		values[entry.key.Value] = entry.value
	}
	return section{d, node, what, values}
}

// optional returns a key's value, or nil.
func (s section) optional(key string) *yaml.Node { return s.values[key] }

// required returns a key's value, or fails and returns an empty one.
func (s section) required(key string) *yaml.Node {
	if value := s.values[key]; value != nil {
		return value
	}
	s.document.fail(s.node, "%s needs the key %q", s.what, key)
	return &yaml.Node{}
}

// items returns a sequence's values. Any other value counts as a sequence of one.
func (d *document) items(node *yaml.Node) []*yaml.Node {
	if d.err != nil || isNull(node) {
		return nil
	}
	if node.Kind != yaml.SequenceNode {
		return []*yaml.Node{node}
	}
	items := make([]*yaml.Node, len(node.Content))
	for i, item := range node.Content {
		items[i] = resolved(item)
	}
	return items
}

// list is like items, but needs at least one.
func (d *document) list(node *yaml.Node, what string) []*yaml.Node {
	items := d.items(node)
	if len(items) == 0 {
		d.fail(node, "%s needs at least one entry", what)
	}
	return items
}

// text returns a value with its variables expanded and its outer spaces removed.
func (d *document) text(node *yaml.Node, what string) string {
	text, err := d.expand(node.Value)
	text = strings.TrimSpace(text)
	switch {
	case node.Kind != yaml.ScalarNode:
		d.fail(node, "%s must be a single value", what)
	case err != nil:
		d.fail(node, "%v", err)
	case text == "" || isNull(node):
		d.fail(node, "%s is empty", what)
	}
	return text
}

// choice returns a value that must come from a vocabulary.
func (d *document) choice(node *yaml.Node, kind string, words vocabulary) string {
	word := d.text(node, "the "+kind)
	if err := words.check(word, kind, shown(node)); err != nil {
		d.fail(node, "%v", err)
	}
	return word
}
