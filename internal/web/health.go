package web

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/databucket/databucket/internal/admin"
)

// healthLifetime is how long all readers share one examination, which scans the whole table.
const healthLifetime = time.Minute

// health is the latest examination.
type health struct {
	mu     sync.Mutex
	latest *examination
}

// An examination's results may be read once it has ended.
type examination struct {
	ended    <-chan struct{}
	at       time.Time
	findings []admin.Finding
	err      error
}

func (e *examination) hasEnded() bool {
	select {
	case <-e.ended:
		return true
	default:
		return false
	}
}

// examination starts a new one if the last is old. One that failed lasts only long enough to be shown.
func (s *Server) examination() *examination {
	s.health.mu.Lock()
	defer s.health.mu.Unlock()
	if e := s.health.latest; e != nil && (!e.hasEnded() || s.Now().Sub(e.at) < healthLifetime) {
		return e
	}
	e := new(examination)
	e.ended = s.work.start(func(ctx context.Context) {
		e.findings, e.err = s.Admin.Doctor(ctx)
		e.at = s.Now()
	})
	s.health.latest = e
	return e
}

// results returns an ended examination's findings, problems first. A failure is shown once, and then tried again.
func (h *health) results(e *examination) (findings []admin.Finding, problems int64, err error) {
	if e.err != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.latest == e {
			h.latest = nil
		}
		return nil, 0, e.err
	}
	bad := slices.DeleteFunc(slices.Clone(e.findings), func(f admin.Finding) bool { return f.OK })
	fine := slices.DeleteFunc(slices.Clone(e.findings), func(f admin.Finding) bool { return !f.OK })
	return slices.Concat(bad, fine), int64(len(bad)), nil
}

func (v *visit) showHealth() (err error) {
	var screen struct {
		Findings []admin.Finding
		Problems int64
		At       moment
	}
	e := v.examination()
	if v.linger(e.ended); !e.hasEnded() {
		v.reloadSoon()
		return v.render("health", "Health", screen)
	}
	if screen.Findings, screen.Problems, err = v.health.results(e); err != nil {
		return err
	}
	screen.At = v.moment(e.at)
	return v.render("health", "Health", screen)
}
