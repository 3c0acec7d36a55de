package scan

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// steady is a transaction in the snapshot that keeps some tables locked. While it lasts all
// reading goes through it, since any other would queue behind a migration that waits for it.
type steady struct {
	mu   sync.Mutex
	conn *pgx.Conn
}

// Steady keeps migrations off those tables that it can lock at once, for about that long or until Close.
func (s *Snapshot) Steady(ctx context.Context, tables []lcr.Name, lasts time.Duration) error {
	conn, err := s.connect(ctx)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, s.Begin())
	for i := 0; i < len(tables) && err == nil; i++ {
		_, err = conn.Exec(ctx, "SAVEPOINT lock; LOCK ONLY "+session.Table(tables[i])+" IN ACCESS SHARE MODE NOWAIT; RELEASE lock")
		if session.State(err) != "" {
			_, err = conn.Exec(ctx, "ROLLBACK TO lock; RELEASE lock")
		}
	}
	if err != nil {
		session.Close(conn)
		return err
	}
	s.steady.conn = conn
	time.AfterFunc(lasts, s.steady.end)
	return nil
}

// lend reports false if there is no such transaction.
func (s *steady) lend(ctx context.Context, work func(*pgx.Conn) error) (lent bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn == nil {
		return false, nil
	}
	return true, undone(ctx, s.conn, "SAVEPOINT work", "ROLLBACK TO work; RELEASE work", work)
}

func (s *steady) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != nil {
		session.Close(s.conn)
		s.conn = nil
	}
}
