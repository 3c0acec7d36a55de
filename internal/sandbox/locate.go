package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

const (
	oldestPostgres = 15
	oldestJava     = 17
)

var (
	postgresVersion = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)
	javaVersion     = regexp.MustCompile(`version "(\d+)`)
	postgresBinVar  = regexp.MustCompile(`^MILLRACE_PG\d+_BIN=(.+)$`)
)

// packagedPostgres lists where Debian, Red Hat, Homebrew, Postgres.app and a source build put the server.
var packagedPostgres = []string{
	"/usr/lib/postgresql/*/bin",
	"/usr/pgsql-*/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin",
	"/usr/local/pgsql/bin",
}

// CacheDir returns where scripts/install puts things: $MILLRACE_CACHE, or else the user's cache.
// Root's is outside its home, which PostgreSQL cannot read once it has dropped root.
func CacheDir() string {
	if dir := os.Getenv("MILLRACE_CACHE"); dir != "" {
		return dir
	}
	if isRoot() {
		return "/var/cache/millrace"
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		dir = os.TempDir()
	}
	return filepath.Join(dir, "millrace")
}

// FindPostgres returns the directory of the programs of that major version, or of the newest if
// major is 0. It looks in $MILLRACE_PG<major>_BIN, on PATH, where packages install, and in CacheDir.
func FindPostgres(major int) (string, error) {
	best, bestMajor, closed := "", oldestPostgres-1, ""
	for _, dir := range postgresCandidates() {
		server, err := filepath.EvalSymlinks(findProgram(dir, "postgres"))
		if err != nil {
			continue
		}
		dir = filepath.Dir(server)
		switch found := majorVersion(postgresVersion, server, "--version"); {
		case found <= bestMajor || (major != 0 && found != major):
		case !serverCanEnter(dir):
			closed = fmt.Sprintf(" (the one in %s is readable only by root, and PostgreSQL does not run as root)", dir)
		default:
			best, bestMajor = dir, found
		}
	}
	if best != "" {
		return best, nil
	}
	wanted, component, variable := fmt.Sprintf("%d or newer", oldestPostgres), "postgres", "MILLRACE_PG<major>_BIN"
	if major != 0 {
		wanted = strconv.Itoa(major)
		component, variable = "postgres-"+wanted, "MILLRACE_PG"+wanted+"_BIN"
	}
	return "", fmt.Errorf("found no PostgreSQL %s server%s: install one (apt install postgresql, "+
		"dnf install postgresql-server, brew install postgresql@18, or scripts/install %s in a clone of Millrace), "+
		"or set %s to the directory that holds initdb", wanted, closed, component, variable)
}

func postgresCandidates() []string {
	var dirs []string
	for _, variable := range os.Environ() {
		if match := postgresBinVar.FindStringSubmatch(variable); match != nil {
			dirs = append(dirs, match[1])
		}
	}
	dirs = append(dirs, filepath.SplitList(os.Getenv("PATH"))...)
	for _, pattern := range append([]string{filepath.Join(CacheDir(), "postgres-*", "bin")}, packagedPostgres...) {
		matches, _ := filepath.Glob(pattern)
		dirs = append(dirs, matches...)
	}
	return dirs
}

// FindJava returns a java that can run Kafka, from $JAVA_HOME, PATH or CacheDir.
func FindJava() (string, error) {
	dirs := []string{filepath.Join(os.Getenv("JAVA_HOME"), "bin")}
	dirs = append(dirs, filepath.SplitList(os.Getenv("PATH"))...)
	for _, dir := range append(dirs, filepath.Join(CacheDir(), "java", "bin")) {
		if java := findProgram(dir, "java"); java != "" && majorVersion(javaVersion, java, "-version") >= oldestJava {
			return java, nil
		}
	}
	return "", fmt.Errorf("found no Java %d or newer: install one, or run scripts/install java in a clone of Millrace", oldestJava)
}

// FindInstalled returns the directory that "scripts/install component" fills.
func FindInstalled(component string) (string, error) {
	dir := filepath.Join(CacheDir(), component)
	if _, err := os.Stat(dir); err != nil {
		return "", fmt.Errorf("%w: run scripts/install %s in a clone of Millrace", err, component)
	}
	return dir, nil
}

// findProgram returns "" unless dir is absolute and holds the program.
func findProgram(dir, name string) string {
	if !filepath.IsAbs(dir) {
		return ""
	}
	path, _ := exec.LookPath(filepath.Join(dir, name))
	return path
}

// majorVersion returns 0 if the program does not run or its answer does not match.
func majorVersion(pattern *regexp.Regexp, program, flag string) int {
	output, _ := exec.Command(program, flag).CombinedOutput()
	match := pattern.FindSubmatch(output)
	if match == nil {
		return 0
	}
	major, _ := strconv.Atoi(string(match[1]))
	return major
}
