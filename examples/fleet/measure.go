package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"
)

type measurement struct {
	report
	elapsed, serverCPU, zoneCPU, quietCPU time.Duration
	connections                           int
}

func (m measurement) figures(p plan) [][2]string {
	slices.Sort(m.Latencies)
	ops := len(m.Latencies)
	micros := func(d time.Duration) string { return fmt.Sprintf("%.0f µs", float64(d)/1e3) }
	refresh := m.quietCPU.Seconds() / p.Quiet.Seconds()
	return [][2]string{
		{"zones", strconv.Itoa(p.Zones)},
		{"operations", strconv.Itoa(ops)},
		{"operations a second", fmt.Sprintf("%.0f", float64(ops)/m.elapsed.Seconds())},
		{"p50", micros(m.Latencies[ops/2])},
		{"p99", micros(m.Latencies[ops*99/100])},
		{"database CPU for each operation", micros(m.serverCPU / time.Duration(ops))},
		{"zone CPU for each operation", micros(m.zoneCPU / time.Duration(ops))},
		{"connections", strconv.Itoa(m.connections)},
		{"refresh: share of one database core", fmt.Sprintf("%.1f%%", 100*refresh)},
		{"refresh: share of the database's work", fmt.Sprintf("%.1f%%", 100*refresh*m.elapsed.Seconds()/m.serverCPU.Seconds())},
		{"stale reads", strconv.Itoa(m.Stale)},
	}
}

// measureTurns has the clients read, write and change zone as fast as they can.
func (w world) measureTurns(ctx context.Context, p plan) (m measurement, err error) {
	server, f := w.server, w.fleet

	// While nobody plays, the refresh is all that the database does.
	m.quietCPU = -cpuTime(server.PID())
	select {
	case <-time.After(p.Quiet):
	case <-ctx.Done():
		return m, ctx.Err()
	}
	m.quietCPU += cpuTime(server.PID())

	start, serverCPU, zoneCPU := time.Now(), cpuTime(server.PID()), f.cpuTime()
	for turn := 1; turn <= p.Turns; turn++ {
		r, err := f.play(turn)
		if err != nil {
			return m, err
		}
		m.add(r)
	}
	m.elapsed, m.serverCPU, m.zoneCPU = time.Since(start), cpuTime(server.PID())-serverCPU, f.cpuTime()-zoneCPU
	var name string
	err = w.db.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Max_used_connections'").Scan(&name, &m.connections)
	m.connections-- // our own
	return m, err
}
