package e2e

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
)

// newRole makes a role with no privileges, and returns its URL for the database.
func (d *database) newRole() (name, url string) {
	d.t.Helper()
	name, password := uniqueName("role"), rand.Text()
	d.sql(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", name, password))
	return name, d.server.URLAs(name, password, d.name)
}

func TestLeastPrivileges(t *testing.T) {
	cases := readCases(t, "*")
	eachVersion(t, func(t *testing.T, s server) {
		p := newPipeline(t, s.newDatabase(t), s.newDatabase(t))
		var reader, writer string
		app, _ := p.source.newRole()
		reader, p.urls["prod"] = p.source.newRole()
		writer, p.urls["replica"] = p.target.newRole()
		p.source.sql(fmt.Sprintf("ALTER DATABASE %s OWNER TO %s", p.source.name, app))
		for _, c := range cases {
			p.source.sql("SET ROLE " + app + ";\n" + c.setup)
		}
		// BYPASSRLS is for the case with FORCE ROW LEVEL SECURITY.
		p.source.sql(fmt.Sprintf("ALTER ROLE %s REPLICATION BYPASSRLS; GRANT CREATE ON DATABASE %s TO %[1]s; GRANT %[3]s TO %[1]s",
			reader, p.source.name, app))
		p.target.sql(fmt.Sprintf(`GRANT CREATE ON DATABASE %s TO %s; GRANT CREATE ON SCHEMA public TO %[2]s;
			GRANT SET ON PARAMETER session_replication_role TO %[2]s`, p.target.name, writer))

		p.run("millrace check")
		deliveries["backlog"](p, cases)
		p.requireInStep()
		p.status(0)
		p.stopAll()
		p.run("millrace teardown --yes")
	})
}

func TestCheckPrintsTheGrantsThatAreMissing(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		app, _ := p.source.newRole()
		p.source.sql(fmt.Sprintf("ALTER TABLE items OWNER TO %s; ALTER TABLE sales OWNER TO %[1]s", app))
		_, p.urls["prod"] = p.source.newRole()
		_, p.urls["replica"] = p.target.newRole()

		p.start("capture", "apply")
		p.requireStop("capture", "REPLICATION")
		p.requireStop("apply", "GRANT SET ON PARAMETER session_replication_role")

		var site *database
		var isProblem bool
		for line := range strings.Lines(p.launch("millrace check").requireExit(1)) {
			switch {
			case strings.HasPrefix(line, "source "):
				site = p.source
			case strings.HasPrefix(line, "target "):
				site = p.target
			case !strings.HasPrefix(line, "      "):
				isProblem = strings.HasPrefix(line, "  problem:")
			case isProblem:
				site.sql(line)
			}
		}
		p.run("millrace check")
		p.startAll()
		p.requireStreaming()
	})
}
