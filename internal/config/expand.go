package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
)

// reference is the escape $${, a whole ${NAME}, or a ${ that starts neither.
// A lone $ is left alone, as passwords and table names hold them.
var reference = regexp.MustCompile(`\$\$\{|\$\{(?:[A-Za-z_]\w*\})?`)

// expand replaces each ${NAME} with that environment variable, which is not expanded in turn.
func expand(text string) (string, error) {
	var err error
	expanded := reference.ReplaceAllStringFunc(text, func(match string) string {
		switch match {
		case "$${":
			return "${"
		case "${":
			err = cmp.Or(err, errors.New("write a variable as ${NAME}, or $${ for a literal ${"))
			return ""
		}
		name := match[2 : len(match)-1]
		value, set := os.LookupEnv(name)
		if !set {
			err = cmp.Or(err, fmt.Errorf("the environment variable %s is not set", name))
		}
		return value
	})
	return expanded, err
}
