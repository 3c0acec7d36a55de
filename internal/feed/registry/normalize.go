package registry

import (
	"encoding/json"
	"strings"
)

// normalize parses an Avro schema so that two spellings of it are deeply equal. Names become full names.
func normalize(schema string) any {
	var parsed any
	_ = json.Unmarshal([]byte(schema), &parsed) // What is not JSON equals no schema.
	return qualify(parsed, "", map[string]bool{})
}

func qualify(node any, namespace string, defined map[string]bool) any {
	switch node := node.(type) {
	case string:
		if defined[namespace+"."+node] {
			return namespace + "." + node
		}
	case []any:
		for i, item := range node {
			node[i] = qualify(item, namespace, defined)
		}
	case map[string]any:
		if name, _ := node["name"].(string); node["type"] == "record" {
			if own, has := node["namespace"].(string); has {
				namespace = own
			}
			if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
				namespace, name = name[:dot], name[dot+1:]
			}
			delete(node, "namespace")
			node["name"], defined[namespace+"."+name] = namespace+"."+name, true
		}
		for _, key := range []string{"type", "fields", "items", "values"} {
			if child, has := node[key]; has {
				node[key] = qualify(child, namespace, defined)
			}
		}
	}
	return node
}
