package web

import (
	"cmp"
	"slices"
	"time"

	"github.com/databucket/databucket/internal/admin"
)

// healthLifetime is how long all readers share one examination, which scans the whole table.
const healthLifetime = time.Minute

func (s *Server) examination() *reading[[]admin.Finding] {
	return s.health.get(s, func(time.Duration) time.Duration { return healthLifetime }, s.Admin.Doctor)
}

type shownFinding struct {
	admin.Finding
	State, Class string
	rank         int
}

func worstFirst(findings []admin.Finding) (shown []shownFinding) {
	for _, f := range findings {
		switch {
		case !f.OK:
			shown = append(shown, shownFinding{f, "Problem", "bad", 0})
		case f.Warning:
			shown = append(shown, shownFinding{f, "Warning", "warn", 1})
		default:
			shown = append(shown, shownFinding{f, "OK", "good", 2})
		}
	}
	slices.SortStableFunc(shown, func(a, b shownFinding) int { return cmp.Compare(a.rank, b.rank) })
	return shown
}

func (v *visit) showHealth() error {
	var screen struct {
		Findings           []shownFinding
		Problems, Warnings int64
		At                 moment
	}
	e := v.examination()
	if v.linger(e.ended, patience); !e.hasEnded() {
		v.reloadSoon()
		return v.render("health", "Health", screen)
	}
	findings, err := v.health.result(e)
	if err != nil {
		return err
	}
	for _, f := range findings {
		if !f.OK {
			screen.Problems++
		} else if f.Warning {
			screen.Warnings++
		}
	}
	screen.Findings, screen.At = worstFirst(findings), v.moment(e.at)
	return v.render("health", "Health", screen)
}
