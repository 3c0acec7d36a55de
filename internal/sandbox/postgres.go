package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	superuser = "postgres"

	fastShutdown      = syscall.SIGINT
	immediateShutdown = syscall.SIGQUIT
)

// PostgresOptions chooses a server.
type PostgresOptions struct {
	// Major is the version to run; 0 means the newest found.
	Major int
	// Settings override the defaults, which allow logical replication and turn fsync off.
	// ALTER SYSTEM overrides both.
	Settings map[string]string
	// StandbyOf, if set, is a server of the same version that this one copies and follows, until pg_promote().
	StandbyOf *Postgres
}

// Postgres is a throwaway PostgreSQL server. Start, Shutdown, Crash and Close must not overlap.
type Postgres struct {
	bin      string
	dir      string
	port     int
	password string
	server   *Process
}

// StartPostgres creates a cluster and returns once it takes connections. ctx bounds only the start.
func StartPostgres(ctx context.Context, options PostgresOptions) (*Postgres, error) {
	bin, err := FindPostgres(options.Major)
	if err != nil {
		return nil, err
	}
	p := &Postgres{bin: bin, password: rand.Text()}
	if p.port, err = FreePort(); err != nil {
		return nil, err
	}
	if p.dir, err = makeServerDir("postgres"); err != nil {
		return nil, err
	}
	if options.StandbyOf != nil {
		err = p.copyCluster(ctx, options.StandbyOf)
	} else {
		err = p.initCluster(ctx)
	}
	if err == nil {
		err = p.configure(options.Settings)
	}
	if err == nil {
		err = p.Start(ctx)
	}
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("start PostgreSQL from %s: %w", bin, err)
	}
	return p, nil
}

func (p *Postgres) initCluster(ctx context.Context) error {
	passwordFile := filepath.Join(p.dir, "password")
	if err := errors.Join(os.WriteFile(passwordFile, []byte(p.password), 0o600), handOver(passwordFile), handOver(p.dir)); err != nil {
		return err
	}
	return run(p.asServer(exec.CommandContext(ctx, p.Tool("initdb"), "--pgdata", p.DataDir(), "--username", superuser,
		"--pwfile", passwordFile, "--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C", "--no-sync")))
}

func (p *Postgres) copyCluster(ctx context.Context, primary *Postgres) error {
	p.password = primary.password
	if err := handOver(p.dir); err != nil {
		return err
	}
	return run(p.asServer(exec.CommandContext(ctx, p.Tool("pg_basebackup"), "--pgdata", p.DataDir(), "--dbname", primary.URL("postgres"),
		"--write-recovery-conf", "--checkpoint", "fast", "--no-sync")))
}

func (p *Postgres) configure(overrides map[string]string) error {
	settings := map[string]string{
		"listen_addresses":        loopback,
		"port":                    strconv.Itoa(p.port),
		"unix_socket_directories": "",
		"wal_level":               "logical",
		"max_replication_slots":   "100",
		"max_wal_senders":         "100",
		"max_connections":         "400",
		"timezone":                "UTC",
		"fsync":                   "off", // matters only if the machine itself crashes
	}
	maps.Copy(settings, overrides)
	return os.WriteFile(filepath.Join(p.DataDir(), "postgresql.conf"), postgresConf(settings), 0o600)
}

func (p *Postgres) asServer(cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir = p.dir
	// The caller's PGPORT, PGTZ or missing locale must not reach the server.
	cmd.Env = []string{"LC_ALL=C"}
	for _, name := range []string{"PATH", "LD_LIBRARY_PATH", "SYSTEMROOT"} {
		cmd.Env = append(cmd.Env, name+"="+os.Getenv(name))
	}
	dropRoot(cmd)
	return cmd
}

// Start runs the server again after Shutdown or Crash, on the same port and data.
func (p *Postgres) Start(ctx context.Context) error {
	if p.server.running() {
		return errors.New("PostgreSQL is already running")
	}
	// Unlike SIGKILL, an immediate shutdown ends the backends and frees the shared memory.
	cmd := p.asServer(exec.Command(p.Tool("postgres"), "-D", p.DataDir()))
	server, err := start(filepath.Join(p.dir, "postgres.log"), cmd, immediateShutdown)
	if err != nil {
		return err
	}
	p.server = server
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return server.Await(ctx, func(ctx context.Context) error { return p.exec(ctx, "SELECT") })
}

// Shutdown stops the server cleanly, ending its connections.
func (p *Postgres) Shutdown() error { return p.server.stop(fastShutdown) }

// Crash stops the server without a checkpoint or a flush of its log; Start then runs recovery.
func (p *Postgres) Crash() error { return p.server.stop(immediateShutdown) }

// Close stops the server and deletes its files.
func (p *Postgres) Close() {
	if p.server.running() {
		_ = p.Crash() // the server is gone either way
	}
	_ = os.RemoveAll(p.dir)
}

// URL returns the superuser's connection string for db.
func (p *Postgres) URL(db string) string { return p.URLAs(superuser, p.password, db) }

// URLAs returns a connection string for another role. It already has a query part.
func (p *Postgres) URLAs(user, password, db string) string {
	u := url.URL{Scheme: "postgres", User: url.UserPassword(user, password), Host: address(p.port), Path: "/" + db, RawQuery: "sslmode=disable"}
	return u.String()
}

// CreateDatabase creates an empty database and returns the superuser's URL for it.
func (p *Postgres) CreateDatabase(ctx context.Context, name string) (string, error) {
	if err := p.exec(ctx, "CREATE DATABASE "+pgx.Identifier{name}.Sanitize()); err != nil {
		return "", fmt.Errorf("create database %s: %w", name, err)
	}
	return p.URL(name), nil
}

// Tool returns the path of a program of the server's version, such as psql or pgbench.
func (p *Postgres) Tool(name string) string { return filepath.Join(p.bin, name) }

// DataDir returns the cluster's directory. Under root it belongs to an unprivileged user,
// so a copy must keep its owner (cp -a).
func (p *Postgres) DataDir() string { return filepath.Join(p.dir, "data") }

// Log returns the server's log since it last started.
func (p *Postgres) Log() string { return p.server.Output() }

// CPUTime returns the processor time of the server and its backends since it last started.
func (p *Postgres) CPUTime() time.Duration { return p.server.CPUTime() }

func (p *Postgres) exec(ctx context.Context, sql string) error {
	conn, err := pgx.Connect(ctx, p.URL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}
