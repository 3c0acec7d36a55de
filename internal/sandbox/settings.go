package sandbox

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// JavaProperties renders settings as a .properties file.
func JavaProperties(settings map[string]string) []byte {
	return renderSettings(settings, "%s=%s\n", strings.NewReplacer(`\`, `\\`))
}

func postgresConf(settings map[string]string) []byte {
	return renderSettings(settings, "%s = '%s'\n", strings.NewReplacer(`\`, `\\`, `'`, `''`))
}

func renderSettings(settings map[string]string, line string, escape *strings.Replacer) []byte {
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		text = fmt.Appendf(text, line, name, escape.Replace(settings[name]))
	}
	return text
}
