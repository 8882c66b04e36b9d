package main

import (
	"context"
	"database/sql"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/databucket/databucket/internal/dbserver"
)

type measurement struct {
	report
	elapsed, serverCPU, zoneCPU, quietCPU time.Duration
	connections, writeStatements          int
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
		{"statements for each write", fmt.Sprintf("%.3f", float64(m.writeStatements)/float64(m.Writes))},
		{"refresh: share of one database core", fmt.Sprintf("%.1f%%", 100*refresh)},
		{"refresh: share of the database's work", fmt.Sprintf("%.1f%%", 100*refresh*m.elapsed.Seconds()/m.serverCPU.Seconds())},
		{"stale reads", strconv.Itoa(m.Stale)},
	}
}

func measure(ctx context.Context, p plan) (m measurement, err error) {
	server, err := dbserver.Start(ctx, "--innodb-buffer-pool-size=1G")
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	scratch, err := dbserver.NewMigrated(ctx, server.DSN())
	if err != nil {
		return m, err
	}
	p.DSN = scratch.DSN
	db, err := sql.Open("mysql", p.DSN)
	if err != nil {
		return m, err
	}
	defer db.Close()
	if err := fill(ctx, db, p); err != nil {
		return m, err
	}
	f, err := startFleet(ctx, p)
	defer func() { err = errors.Join(err, f.stop()) }()
	if err != nil {
		return m, err
	}
	if _, err := f.play(0); err != nil {
		return m, err
	}
	status := func(names string) (sum int) {
		rows, queryErr := db.QueryContext(ctx, "SHOW GLOBAL STATUS WHERE Variable_name IN ("+names+")")
		if err = errors.Join(err, queryErr); queryErr != nil {
			return 0
		}
		defer rows.Close()
		for rows.Next() {
			var name string
			var n int
			err = errors.Join(err, rows.Scan(&name, &n))
			sum += n
		}
		err = errors.Join(err, rows.Err())
		return sum
	}
	const writes = "'Com_insert', 'Com_update', 'Com_delete', 'Com_begin', 'Com_commit'"

	// While nobody plays, the refresh is all that the database does.
	m.quietCPU = -cpuTime(server.PID())
	select {
	case <-time.After(p.Quiet):
	case <-ctx.Done():
		return m, ctx.Err()
	}
	m.quietCPU += cpuTime(server.PID())

	start, statements, serverCPU, zoneCPU := time.Now(), status(writes), cpuTime(server.PID()), f.cpuTime()
	for turn := 1; turn <= p.Turns; turn++ {
		r, err := f.play(turn)
		if err != nil {
			return m, err
		}
		m.add(r)
	}
	m.elapsed, m.serverCPU, m.zoneCPU = time.Since(start), cpuTime(server.PID())-serverCPU, f.cpuTime()-zoneCPU
	m.writeStatements, m.connections = status(writes)-statements, status("'Max_used_connections'")-1 // less our own
	return m, err
}

// fill writes key by key, so that a client's rows lie scattered as after years of play.
func fill(ctx context.Context, db *sql.DB, p plan) (err error) {
	insert := func(n int, row func(int) (string, int)) {
		rows := make([]string, n)
		for i := range rows {
			key, client := row(i)
			rows[i] = fmt.Sprintf("('%s', '0', %d)", key, client)
		}
		if err == nil {
			_, err = db.ExecContext(ctx, "INSERT INTO data_buckets (`key`, value, character_id) VALUES "+strings.Join(rows, ", "))
		}
	}
	for bucket := range p.Buckets {
		insert(p.Clients, func(i int) (string, int) { return bucketKey(bucket), i + 1 })
	}
	insert(globals, func(i int) (string, int) { return globalKey(i), 0 })
	_, analyzeErr := db.ExecContext(ctx, "ANALYZE TABLE data_buckets")
	return errors.Join(err, analyzeErr)
}

// cpuTime is a process's user and system time. It is 0 except on Linux.
func cpuTime(pid int) (total time.Duration) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0
	}
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')'):]))
	for _, field := range fields[12:14] {
		ticks, _ := strconv.Atoi(field)
		total += time.Duration(ticks) * 10 * time.Millisecond
	}
	return total
}

// A fleet is the worker processes.
type fleet []*worker

type worker struct {
	cmd     *exec.Cmd
	pipe    io.Closer
	orders  *gob.Encoder
	reports *gob.Decoder
}

func startFleet(ctx context.Context, p plan) (f fleet, err error) {
	self, err := os.Executable()
	for i := 0; i < p.Processes && err == nil; i++ {
		cmd := exec.CommandContext(ctx, self)
		cmd.Env, cmd.Stderr = append(os.Environ(), workerVariable+"="+strconv.Itoa(i)), os.Stderr
		in, inErr := cmd.StdinPipe()
		out, outErr := cmd.StdoutPipe()
		if err = errors.Join(inErr, outErr, cmd.Start()); err == nil {
			f = append(f, &worker{cmd, in, gob.NewEncoder(in), gob.NewDecoder(out)})
			err = f[i].orders.Encode(p)
		}
	}
	return f, err
}

// play returns when all have finished the turn, which is what hands clients over.
func (f fleet) play(turn int) (total report, err error) {
	for _, w := range f {
		err = errors.Join(err, w.orders.Encode(turn))
	}
	for _, w := range f {
		var r report
		err = errors.Join(err, w.reports.Decode(&r))
		total.add(r)
	}
	return total, err
}

func (f fleet) cpuTime() (total time.Duration) {
	for _, w := range f {
		total += cpuTime(w.cmd.Process.Pid)
	}
	return total
}

func (f fleet) stop() (err error) {
	for _, w := range f {
		err = errors.Join(err, w.pipe.Close(), w.cmd.Wait())
	}
	return err
}
