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
	"strconv"
	"strings"
	"time"

	"github.com/databucket/databucket/internal/dbserver"
)

// A world is a throwaway server with a full table, and the zones that use it.
type world struct {
	server *dbserver.Server
	db     *sql.DB
	fleet  fleet
}

// withWorld calls use once every client has logged in.
func withWorld(ctx context.Context, p plan, use func(world) error) (err error) {
	server, err := dbserver.Start(ctx, "--innodb-buffer-pool-size=1G")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	scratch, err := dbserver.NewMigrated(ctx, server.DSN())
	if err != nil {
		return err
	}
	p.DSN = scratch.DSN
	db, err := sql.Open("mysql", p.DSN)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := fill(ctx, db, p); err != nil {
		return err
	}
	f, err := startFleet(ctx, p)
	defer func() { err = errors.Join(err, f.stop()) }()
	if err != nil {
		return err
	}
	if _, err := f.play(0); err != nil {
		return err
	}
	return use(world{server, db, f})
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

func (f fleet) kill() {
	for _, w := range f {
		_ = w.cmd.Process.Kill() // stop reports how it ended
	}
}
