package publish_test

import (
	"testing"

	"github.com/millrace-db/millrace/internal/finding"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/sandbox"
)

func (s *source) fixProblems() {
	s.Helper()
	for _, problem := range s.check(finding.Problem) {
		s.exec(s.admin, problem.SQL)
	}
}

func TestPrintedSQLGrantsEnough(t *testing.T) {
	onEachVersion(t, func(s *source) {
		s.run("CREATE SCHEMA hr; CREATE TABLE hr.pay (id int); ALTER TABLE hr.pay ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
		s.exec(s.admin, `ALTER ROLE @_millrace NOREPLICATION; REVOKE CREATE ON DATABASE @ FROM @_millrace;
			REVOKE @_app FROM @_millrace; CREATE SCHEMA millrace`)
		for _, part := range []string{"use replication", "create a publication", "read hr.pay", "publish hr.pay", "row security", "schema millrace"} {
			s.expectFinding(finding.Problem, part)
		}
		s.expectStop(s.Prepare(s.Context(), s.conn), "may not use replication", "REPLICATION;")
		s.fixProblems()
		s.prepare()
		s.expectPublished("pay")
		s.teardown()
	})
}

func TestTableProblemStopsAFirstPrepareWhole(t *testing.T) {
	onEachVersion(t, func(s *source) {
		s.run("CREATE TABLE mine (id int)")
		s.exec(s.admin, "CREATE TABLE theirs (id int)")
		s.expectStop(s.Prepare(s.Context(), s.conn), "public.theirs", "GRANT")
		s.expectUntouched()
	})
}

func TestSecondRoleIsToldToJoinTheFirst(t *testing.T) {
	onEachVersion(t, func(s *source) {
		s.run("CREATE TABLE t (id int)")
		s.prepare()
		s.exec(s.admin, "CREATE ROLE @_second LOGIN REPLICATION PASSWORD 'secret' IN ROLE @_app")
		s.Pipeline, s.conn = "second", s.connect(s.urlAs("second"), session.Qualified)
		s.expectStop(s.Prepare(s.Context(), s.conn), "prepared this database")
		s.fixProblems()
		s.prepare()
		s.expectPublished("t")
	})
}

func TestUnfitServer(t *testing.T) {
	onEachVersion(t, func(shared *source) {
		server, err := sandbox.StartPostgres(shared.Context(), sandbox.PostgresOptions{Major: shared.major, Settings: map[string]string{
			"wal_level": "replica", "max_replication_slots": "1", "max_wal_senders": "1",
			"synchronous_standby_names": "*", "synchronous_commit": "local",
		}})
		shared.must(err)
		shared.Cleanup(server.Close)
		s := newSource(shared.T, server)
		s.expectFinding(finding.Warning, "synchronous_standby_names")
		s.expectStop(s.Prepare(s.Context(), s.conn), "wal_level", "max_replication_slots", "max_wal_senders")
		s.fixProblems()
		s.must(server.Shutdown())
		s.must(server.Start(s.Context()))
		s.conn = s.connectMillrace()
		s.prepare()

		s.exec(s.connect(server.URL("postgres")), "CREATE DATABASE bytes TEMPLATE template0 ENCODING SQL_ASCII")
		s.conn = s.connect(server.URL("bytes"), session.Qualified)
		s.expectFinding(finding.Problem, "SQL_ASCII")
		s.expectStop(s.Prepare(s.Context(), s.conn), "SQL_ASCII")
	})
}
