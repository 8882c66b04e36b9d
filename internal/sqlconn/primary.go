package sqlconn

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var (
	// errOldPrimary is a bad connection, since what met it may run again on another.
	errOldPrimary = fmt.Errorf("another server has become the primary: %w", driver.ErrBadConn)
	errReplica    = errors.New("the address led to a read-only server that is not the primary, and whose data may be old; " +
		"use an address that leads only to the primary")
)

// A primary is the server that a pool trusts: the last writable one that it met.
//
// After a switchover the address leads to the new primary, while open
// connections stay on the old one, which still answers reads. So each connection
// says once who its server is. A new writable server begins a new term. A
// connection of an earlier term is sent nothing more, and what was read from it
// meanwhile is read again. Only the reply to a commit still counts, since it is
// the truth about that write.
type primary struct {
	term atomic.Uint64
	// generation ends with each term, and also when a write is refused as
	// read-only. Its connections finish their work, and are not used again.
	generation atomic.Uint64

	mu         sync.Mutex
	name       string // "" until a writable server is met
	metReplica bool
	// stragglers is how many connections may still lead to the old primary without
	// having said so. Until as many were turned away, none can take the pool back there.
	stragglers int
}

// A membership says when a connection was let into the pool.
type membership struct{ term, generation uint64 }

func (p *primary) hasChangedSince(term uint64) bool { return p.term.Load() != term }

func (p *primary) hasRetired(m membership) bool { return p.generation.Load() != m.generation }

// admit decides on a connection. others counts the pool's other connections.
func (p *primary) admit(g greeting, others int) (membership, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	same := g.name == p.name
	switch {
	case same && !g.readOnly:
	case g.readOnly && p.name == "":
		p.metReplica = true // a pool may be meant for replicas, as a report's is
	case g.readOnly && !same:
		return membership{}, errReplica
	case p.stragglers > 0:
		p.stragglers--
		return membership{}, errOldPrimary
	case same:
		// It has been demoted, but no other server is known to have newer data.
	default:
		if p.name != "" || p.metReplica {
			p.generation.Add(1)
			p.term.Add(1)
			p.stragglers = others
		}
		p.name = g.name
	}
	return membership{p.term.Load(), p.generation.Load()}, nil
}

// retireAll makes sure that no open connection is used for another lease.
func (p *Pool) retireAll() {
	p.primary.mu.Lock()
	defer p.primary.mu.Unlock()
	p.primary.generation.Add(1)
	if p.borrowed() {
		// The caller's pool has connections that we have never seen.
		p.primary.stragglers = p.db.Stats().OpenConnections
	}
}

// untilAdmitted calls connect again while its connections are turned away. It
// soon gives up on replicas, for [Client.withLease] to try again after a pause.
func untilAdmitted(connect func() error) (err error) {
	for attempt, replicas := 0, 0; attempt < maxAttempts && replicas < 3; attempt++ {
		switch err = connect(); {
		case errors.Is(err, errReplica):
			replicas++
		case !errors.Is(err, driver.ErrBadConn):
			return err
		}
	}
	return err
}

// A greeting is what a session says of itself and its server.
type greeting struct {
	name     string
	readOnly bool
	settings serverVariables // those of profile.checked
}

// serverName tells servers apart even if they were given the same server_id, and
// stays the same across a restart.
const serverName = "CONCAT_WS(' ', @@server_id, @@port, HEX(@@hostname), HEX(@@datadir))"

// greetingQuery has a comment by which operators and tests know it, and a LIMIT
// that overrides sql_select_limit.
func greetingQuery(name string, variables []string) string {
	columns := []string{name, "@@read_only", "@@innodb_read_only", "TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6))"}
	for _, variable := range variables {
		columns = append(columns, "@@"+variable)
	}
	return "/* new session */ SELECT " + strings.Join(columns, ", ") + " LIMIT 1"
}

// slowGreeting is the round trip beyond which a reading of the clock is too vague to settle for.
const slowGreeting = 250 * time.Millisecond

// greet asks a session for its greeting, and admits it or turns it away. queryRow
// runs a query on that session. accept may refuse it before it has any effect on the pool.
func (p *Pool) greet(pr *profile, queryRow func(string) ([]string, error), accept func(greeting) error) (membership, error) {
	for attempt := 1; ; attempt++ {
		sent := time.Now()
		row, err := queryRow(pr.greetingQuery)
		received := time.Now()
		if err != nil {
			return membership{}, err
		}
		micros, err := strconv.ParseInt(row[3], 10, 64)
		if err != nil {
			return membership{}, fmt.Errorf("reading the server's clock: %w", err)
		}
		g := greeting{name: row[0], readOnly: isOn(row[1]) || isOn(row[2]), settings: serverVariables{}}
		for i, variable := range pr.checked {
			g.settings[variable] = row[4+i]
		}
		if err := accept(g); err != nil {
			return membership{}, err
		}
		m, err := p.primary.admit(g, p.db.Stats().OpenConnections-1)
		if err != nil {
			return m, err
		}
		moved := p.clock.correct(time.UnixMicro(micros), sent, received)
		if !moved || received.Sub(sent) < slowGreeting || attempt == 2 {
			return m, nil
		}
	}
}

// isOn reads a switch, which a server may give as a number or as a word.
func isOn(value string) bool { return value != "0" && value != "OFF" && value != "" }
