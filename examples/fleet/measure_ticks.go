package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"
)

// A tickMeasurement is one phase, seen from outside.
type tickMeasurement struct {
	tickReport
	elapsed, serverCPU, zoneCPU time.Duration
	background                  time.Duration   // the part of serverCPU that is not the writes'
	eventTimes                  []time.Duration // from just before each event's write, until every zone had seen it
}

// measureTicks adds a column for direct writes, and one for the same writes queued.
func (w world) measureTicks(ctx context.Context, p plan, t *table) error {
	if _, err := w.db.ExecContext(ctx, "INSERT INTO data_buckets (`key`, value) VALUES (?, '0')", eventKey); err != nil {
		return err
	}
	baseline, err := w.measurePhase(ctx, p, idle)
	if err != nil {
		return err
	}
	written := 0
	var directCost time.Duration
	for _, ph := range []phase{direct, queued} {
		m, err := w.measurePhase(ctx, p, ph)
		if err != nil {
			return err
		}
		if m.Writes == 0 {
			return errors.New("no client wrote anything: raise -rate or -duration")
		}
		written += m.Writes
		var stored int
		if err := w.db.QueryRowContext(ctx, "SELECT SUM(CAST(value AS SIGNED)) FROM data_buckets WHERE character_id > 0").Scan(&stored); err != nil {
			return err
		}
		if stored != written {
			return fmt.Errorf("the zones made %d increments, and the table has %d", written, stored)
		}
		// The refresh and the polls would have cost this much with no writes.
		m.background = time.Duration(float64(baseline.serverCPU) * m.elapsed.Seconds() / baseline.elapsed.Seconds())
		if ph == direct {
			directCost = m.writeCost()
		}
		t.addColumn(m.figures(p, ph, directCost))
	}
	return nil
}

func (w world) measurePhase(ctx context.Context, p plan, ph phase) (m tickMeasurement, err error) {
	start, serverCPU, zoneCPU := time.Now(), cpuTime(w.server.PID()), w.fleet.cpuTime()
	var announced []time.Time
	var announceErr error
	var announcer sync.WaitGroup
	announcer.Go(func() {
		if announced, announceErr = w.announce(ctx, p, ph); announceErr != nil {
			w.fleet.kill() // or the zones would wait for the last event for ever
		}
	})
	r, err := w.fleet.play(int(ph))
	announcer.Wait()
	if err := errors.Join(announceErr, err); err != nil {
		return m, err
	}
	m = tickMeasurement{tickReport: r.Ticks, elapsed: time.Since(start), serverCPU: cpuTime(w.server.PID()) - serverCPU, zoneCPU: w.fleet.cpuTime() - zoneCPU}
	for i, at := range announced {
		m.eventTimes = append(m.eventTimes, m.Reached[i].Sub(at))
	}
	slices.Sort(m.eventTimes)
	return m, nil
}

// announce spreads a phase's events over its length, and returns their times.
func (w world) announce(ctx context.Context, p plan, ph phase) (times []time.Time, err error) {
	first, n := p.eventsOf(ph)
	for event := first; event < first+n; event++ {
		select {
		case <-time.After(p.Duration / time.Duration(n+1)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		times = append(times, time.Now())
		if _, err := w.db.ExecContext(ctx, "UPDATE data_buckets SET value = ? WHERE `key` = ?", event, eventKey); err != nil {
			return nil, err
		}
	}
	return times, nil
}

// writeCost is the database's CPU time for each write.
func (m tickMeasurement) writeCost() time.Duration {
	return (m.serverCPU - m.background) / time.Duration(m.Writes)
}

func (m tickMeasurement) figures(p plan, ph phase, directCost time.Duration) [][2]string {
	micros := func(d time.Duration) string { return fmt.Sprintf("%.0f µs", float64(d)/1e3) }
	millis := func(d time.Duration) string { return fmt.Sprintf("%d ms", d.Milliseconds()) }
	cores := func(used time.Duration) string { return fmt.Sprintf("%.2f", used.Seconds()/m.elapsed.Seconds()) }
	share := "-" // a short run, or a system without /proc, cannot tell
	if directCost > 0 && m.writeCost() > 0 {
		share = fmt.Sprintf("%.2f", float64(m.writeCost())/float64(directCost))
	}
	name, backlog := "direct", [2]string{"-", "-"}
	if ph == queued {
		name, backlog = "queued", [2]string{millis(m.Backlog[0]), millis(m.Backlog[1])}
	}
	return [][2]string{
		{"writes are", name},
		{"zones, at 20 ticks a second", strconv.Itoa(p.Zones)},
		{"writes, all found in the table", strconv.Itoa(m.Writes)},
		{"writes a second", fmt.Sprintf("%.0f", float64(m.Writes)/m.elapsed.Seconds())},
		{"late ticks", fmt.Sprintf("%.2f%%", 100*float64(m.Late)/float64(m.Ticks))},
		{"mean time within a tick", micros(m.Busy / time.Duration(m.Ticks))},
		{"oldest waiting write: first half of the run", backlog[0]},
		{"oldest waiting write: second half", backlog[1]},
		{"database CPU for each write", micros(m.writeCost())},
		{"  against a direct write (target: 0.25)", share},
		{"cores used by the database", cores(m.serverCPU)},
		{"  of them, by the refresh and the polls", cores(m.background)},
		{"cores used by the zones", cores(m.zoneCPU)},
		{"an event reaches every zone: median", millis(m.eventTimes[len(m.eventTimes)/2])},
		{"an event reaches every zone: slowest", millis(slices.Max(m.eventTimes))},
	}
}
