package admin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
	"github.com/databucket/databucket/internal/sqlconn"
	"github.com/databucket/databucket/internal/words"
)

// ErrAbsent reports that there is no bucket to read or change.
var ErrAbsent = errors.New("no such bucket")

// A Refusal is an error that the one who asked can put right. Its text is the
// cause alone. Every other error of this package is the database's or the machine's.
type Refusal struct{ Err error }

func (r *Refusal) Error() string {
	if e, ok := r.Err.(*history.Error); ok { //nolint:errorlint // what wraps it has more to say
		return words.Cause(e.Err)
	}
	return words.Cause(r.Err)
}

func (r *Refusal) Unwrap() error { return r.Err }

// refusal makes a [Refusal] of an error, unless it is a failure.
func refusal(err error) error {
	if _, already := errors.AsType[*Refusal](err); err == nil || already || isFailure(err) {
		return err
	}
	return &Refusal{err}
}

func isFailure(err error) bool {
	_, ofFile := errors.AsType[*fs.PathError](err)
	return ofFile || sqlconn.Unavailable(err) || errors.Is(err, context.Canceled) ||
		errors.Is(err, databucket.ErrSchema) || errors.Is(err, databucket.ErrUnknownOutcome)
}

// A NameError reports a name that gives no single owner.
type NameError struct {
	Kind    databucket.Kind
	Name    string
	Matches []string // a way to say each owner that it could mean, or none
	NoTable bool     // the game's table of such owners cannot be read
}

func (e *NameError) Error() string {
	why := directories[e.Kind].table + " has no such name"
	switch {
	case e.NoTable:
		why = "names need EQEmu's " + directories[e.Kind].table + " table, which this database lacks or this account may not read; give the id"
	case len(e.Matches) > 0:
		why = "that is the name of " + strings.Join(e.Matches, ", ") + "; give the id"
	}
	return fmt.Sprintf("%s %.70q: %s", e.Kind, e.Name, why)
}
