package sqlconn

import (
	"context"
	"database/sql/driver"
	"strings"
	"sync/atomic"
)

// A connector makes the sessions of a pool from [Dial].
//
// It is also its own driver, which ignores the name that it is given. Tracing
// packages wrap drivers, and with MySQL's own they would bypass our sessions.
type connector struct {
	base driver.Connector
	pool *Pool
	used atomic.Bool
}

func (c *connector) Driver() driver.Driver { return c }

func (c *connector) Open(string) (driver.Conn, error) { return c.Connect(context.Background()) }

func (c *connector) OpenConnector(string) (driver.Connector, error) { return c, nil }

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	c.used.Store(true)
	var s *session
	err := untilAdmitted(func() error {
		conn, err := c.base.Connect(ctx)
		if err != nil {
			return err
		}
		s = &session{driverConn: conn.(driverConn), primary: &c.pool.primary}
		if err = c.setUp(ctx, s); err != nil {
			_ = conn.Close() // the first failure is the cause
		}
		return err
	})
	if err != nil {
		return nil, connectError{err}
	}
	return s, nil
}

func (c *connector) setUp(ctx context.Context, s *session) (err error) {
	pr := c.pool.profile.Load()
	if pr == nil {
		return nil // this session is for Dial's own questions
	}
	// The SET comes first, because it makes a proxy keep the session on one server.
	if _, err := s.driverConn.ExecContext(ctx, pr.setup, nil); err != nil {
		return err
	}
	var readOnly bool
	s.membership, err = c.pool.greet(pr, func(query string) ([]string, error) { return s.queryRow(ctx, query) }, func(g greeting) error {
		readOnly = g.readOnly
		return nil
	})
	if err == nil && readOnly {
		// This also stops an account that read_only does not.
		_, err = s.driverConn.ExecContext(ctx, "SET SESSION TRANSACTION READ ONLY", nil)
	}
	return err
}

// driverConn is what the driver's connections can do.
type driverConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

// A session is a connection that leaves the pool when it is retired, and that
// sends nothing to an old primary. Each statement checks that for itself, since
// database/sql asks nothing of a connection before its first use, and a wrapper
// may not pass the questions on.
type session struct {
	driverConn
	membership
	primary *primary
}

// IsValid is asked when a connection goes back to the pool.
func (s *session) IsValid() bool {
	return !s.primary.hasRetired(s.membership) && s.driverConn.IsValid()
}

// ResetSession is asked before a connection is used again.
func (s *session) ResetSession(ctx context.Context) error {
	if s.primary.hasRetired(s.membership) {
		return driver.ErrBadConn
	}
	return s.driverConn.ResetSession(ctx)
}

func (s *session) isOnOldPrimary() bool { return s.primary.hasChangedSince(s.term) }

func (s *session) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if s.isOnOldPrimary() {
		return nil, errOldPrimary
	}
	return s.driverConn.ExecContext(ctx, query, args)
}

func (s *session) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	// A write that the old primary has committed keeps its result. A wrapper may add a comment.
	if s.isOnOldPrimary() && !strings.HasPrefix(query, selectLastID) {
		return nil, errOldPrimary
	}
	return s.driverConn.QueryContext(ctx, query, args)
}

func (s *session) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	if s.isOnOldPrimary() {
		return nil, errOldPrimary
	}
	stmt, err := s.driverConn.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	return &sessionStmt{stmt.(driverStmt), s}, nil
}

// queryRow returns the one row of a query, as text.
func (s *session) queryRow(ctx context.Context, query string) ([]string, error) {
	rows, err := s.driverConn.QueryContext(ctx, query, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }() // the row has been read, or has failed
	values := make([]driver.Value, len(rows.Columns()))
	if err := rows.Next(values); err != nil {
		return nil, err
	}
	return asTexts(values)
}

// driverStmt is what the driver's prepared statements can do.
type driverStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
	driver.NamedValueChecker
}

// A sessionStmt is a prepared statement. Only reads are kept prepared.
type sessionStmt struct {
	driverStmt
	session *session
}

func (s *sessionStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	if s.session.isOnOldPrimary() {
		return nil, errOldPrimary
	}
	return s.driverStmt.QueryContext(ctx, args)
}
