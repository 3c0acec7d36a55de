package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const largestSecret = 1 << 20

// reference is the escape $${, a whole ${NAME} or ${file:PATH}, or a ${ that starts neither.
// A lone $ is left alone, as passwords and table names hold them.
var reference = regexp.MustCompile(`\$\$\{|\$\{(?:[A-Za-z_]\w*\}|file:[^${}]+\})?`)

// expand replaces each ${NAME} with that environment variable and each ${file:PATH} with that file's text.
// Neither is expanded in turn.
func (d *document) expand(text string) (string, error) {
	var first error
	expanded := reference.ReplaceAllStringFunc(text, func(match string) string {
		value, err := d.lookUp(match)
		first = cmp.Or(first, err)
		return value
	})
	return expanded, first
}

func (d *document) lookUp(reference string) (string, error) {
	switch reference {
	case "$${":
		return "${", nil
	case "${":
		return "", errors.New("write a variable as ${NAME}, a file as ${file:PATH}, or $${ for a literal ${")
	}
	name := reference[2 : len(reference)-1]
	if path, isFile := strings.CutPrefix(name, "file:"); isFile {
		return readSecret(d.beside(strings.TrimSpace(path)))
	}
	value, set := os.LookupEnv(name)
	if !set {
		return "", fmt.Errorf("the environment variable %s is not set", name)
	}
	return value, nil
}

// beside makes a relative path start at the document's directory, so that it means the same wherever a program runs.
func (d *document) beside(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(d.path), path)
}

// readSecret drops what editors add: a byte order mark, and the last line's end.
func readSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), largestSecret+1))
	if len(content) > largestSecret {
		return "", fmt.Errorf("the file %s is too large to be a value", path)
	}
	return strings.TrimSpace(string(content)), err
}
