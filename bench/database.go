package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/sandbox"
)

// server is a PostgreSQL server that clones each trial's database from a template.
type server struct {
	*sandbox.Postgres
	admin     database
	templates map[string]bool // those built so far
}

// runIn fills the shared buffers and creates log files for later reuse.
// Otherwise the first contender alone would pay for fresh memory and new files.
func (s *server) runIn(ctx context.Context, size scale) error {
	return s.admin.run(ctx,
		"CREATE TABLE ballast (filler text)",
		fmt.Sprintf("INSERT INTO ballast SELECT repeat('x', 1900) FROM generate_series(1, %d)", min(size, 1).of(1_000_000)),
		"DROP TABLE ballast",
		"CHECKPOINT")
}

// create makes a database that holds as much of data as contents says, and connects to it.
func (s *server) create(ctx context.Context, name string, data dataset, contents contents) (database, error) {
	template := fmt.Sprintf("%s_%d_%s", data.name, data.rows, contents)
	if !s.templates[template] {
		if err := s.buildTemplate(ctx, template, data.statements(contents)); err != nil {
			return database{}, err
		}
		s.templates[template] = true
	}
	if err := s.admin.run(ctx, fmt.Sprintf("CREATE DATABASE %s TEMPLATE %s STRATEGY file_copy", name, template)); err != nil {
		return database{}, err
	}
	return connect(ctx, s.URL(name))
}

func (s *server) buildTemplate(ctx context.Context, name string, statements []string) error {
	url, err := s.CreateDatabase(ctx, name)
	if err != nil {
		return err
	}
	db, err := connect(ctx, url)
	if err != nil {
		return err
	}
	defer db.Close(ctx)
	return db.run(ctx, append(statements, "VACUUM (FREEZE, ANALYZE)")...)
}

func (s *server) drop(ctx context.Context, name string) error {
	if err := s.awaitIdleSlots(ctx); err != nil {
		return err
	}
	return s.admin.run(ctx, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)") // drops its idle slots too
}

func (s *server) awaitIdleSlots(ctx context.Context) error {
	return s.admin.await(ctx, "NOT EXISTS (SELECT FROM pg_replication_slots WHERE active)")
}

type database struct {
	*pgx.Conn
	url string
}

func connect(ctx context.Context, url string) (database, error) {
	conn, err := pgx.Connect(ctx, url)
	return database{conn, url}, err
}

// run sends each statement on its own, since some cannot share a transaction.
func (db database) run(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.Exec(ctx, statement); err != nil {
			return fmt.Errorf("%.60q: %w", statement, err)
		}
	}
	return nil
}

// settle leaves the tables frozen, analysed and cached, however they were filled.
func (db database) settle(ctx context.Context) error {
	return db.run(ctx,
		"VACUUM (FREEZE, ANALYZE)",
		"CREATE EXTENSION IF NOT EXISTS pg_prewarm",
		"SELECT pg_prewarm(oid) FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')")
}
