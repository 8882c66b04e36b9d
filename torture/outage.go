package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/databucket/databucket"
)

var bystander = databucket.Client(999)

func errOf[T comparable](_ T, err error) error { return err }

// uncachedCalls has one of each call that needs the database.
func uncachedCalls(ctx context.Context, s *databucket.Store) []func() error {
	g := databucket.Global()
	return []func() error{
		func() error { _, _, err := s.Get(ctx, g, "outage"); return err },
		func() error { _, _, err := s.Take(ctx, g, "outage"); return err },
		func() error { _, err := s.GetMany(ctx, g, []string{"outage"}); return err },
		func() error { return s.Set(ctx, g, "outage", "1") },
		func() error { return s.Set(ctx, g, "outages.nested", "1") },
		func() error { return s.SetMany(ctx, g, map[string]string{"outage": "1"}) },
		func() error { return errOf(s.Delete(ctx, g, "outage")) },
		func() error { return errOf(s.Incr(ctx, g, "outage", 1)) },
		func() error { return errOf(s.SetIfAbsent(ctx, g, "outage", "1")) },
		func() error { return errOf(s.CompareAndSwap(ctx, g, "outage", "1", "2")) },
		func() error { return errOf(s.DeletePrefix(ctx, g, "outage")) },
		func() error { return errOf(s.Purge(ctx)) },
		func() error { return s.Load(ctx, databucket.Client(998)) },
		func() error { return s.Refresh(ctx) },
		func() error { return s.Ping(ctx) },
		func() error { _, _, err := s.Rank(ctx, g, "outage"); return err },
		func() error { return errOf(s.Watch(ctx, g, "outage")) },
		func() error {
			for _, err := range s.All(ctx) {
				return err
			}
			return nil
		},
	}
}

// readTime returns the median time of a loaded owner's read.
func readTime(ctx context.Context, s *databucket.Store) (float64, error) {
	const reads = 20000
	times := make([]float64, 21)
	for i := range times {
		start := time.Now()
		for range reads {
			if value, _, err := s.Get(ctx, bystander, "k"); value != "v" {
				return 0, errors.Join(err, errors.New("a loaded owner's read failed"))
			}
		}
		times[i] = float64(time.Since(start)) / reads
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}

// checkOutage hangs the database and then takes it away, under far more
// callers than the store has connections.
func (w *world) checkOutage(ctx context.Context) (string, error) {
	const timeout = 2 * time.Second
	z := &w.zones[0]
	s, err := databucket.Open(ctx, z.settings.DSN, databucket.WithTimeout(timeout), databucket.WithLogger(nil))
	if err != nil {
		return "", err
	}
	defer s.Close()
	if err := errors.Join(s.Acquire(ctx, bystander), s.Set(ctx, bystander, "k", "v")); err != nil {
		return "", err
	}
	healthy, err := readTime(ctx, s)
	if err != nil {
		return "", err
	}
	report := fmt.Sprintf("outage, with a timeout of %s:", timeout)
	measure := func(name string) error {
		calls := slices.Repeat(uncachedCalls(ctx, s), 4)
		waits, errs := make([]time.Duration, len(calls)), make([]error, len(calls))
		var wg sync.WaitGroup
		for i, call := range calls {
			wg.Go(func() {
				start := time.Now()
				errs[i] = call()
				waits[i] = time.Since(start)
			})
		}
		during, err := readTime(ctx, s)
		wg.Wait()
		slowest := slices.Max(waits)
		if slices.Contains(errs, nil) || w.timed && slowest > timeout+timeout/10 {
			return fmt.Errorf("while the database was %s, call %d succeeded or call %d took %s", name, slices.Index(errs, nil), slices.Index(waits, slowest), slowest)
		}
		report += fmt.Sprintf(" %s, %d calls failed within %s and cached reads took %.2f times as long;", name, len(calls), slowest.Round(time.Millisecond), during/healthy)
		return err
	}
	if err := z.poison(ctx, "timeout", "upstream", `"timeout": 0`, func() error { return measure("hung") }); err != nil {
		return "", err
	}
	z.proxy.Stop()
	if err := errors.Join(measure("down"), eventually(ctx, z.proxy.Start)); err != nil {
		return "", err
	}
	for _, call := range uncachedCalls(ctx, s) {
		if err := eventually(ctx, call); err != nil {
			return "", fmt.Errorf("after the outage: %w", err)
		}
	}
	return report + " then all recovered", nil
}

// checkOutsideWriter edits a loaded client's rows in plain SQL. Each edit must
// show as soon as one background refresh has begun after it and ended.
func (w *world) checkOutsideWriter(ctx context.Context) (string, error) {
	const interval = 200 * time.Millisecond
	s, err := databucket.Open(ctx, w.zones[1].settings.DSN, databucket.WithRefreshInterval(interval), databucket.WithLogger(nil))
	if err != nil {
		return "", err
	}
	defer s.Close()
	if err := s.Load(ctx, bystander); err != nil {
		return "", err
	}
	for _, edit := range [][2]string{
		{"INSERT INTO data_buckets (`key`, value, character_id) VALUES ('gift', 'hat', 999)", "hat"},
		{"UPDATE data_buckets SET value = 'cloak' WHERE `key` = 'gift'", "cloak"},
		{"DELETE FROM data_buckets WHERE `key` = 'gift'", ""},
	} {
		if _, err := w.db.ExecContext(ctx, edit[0]); err != nil {
			return "", err
		}
		edited := time.Now()
		err := eventually(ctx, func() error {
			if since := time.Since(edited); s.Stats().RefreshAge > since {
				return errors.New("no background refresh")
			}
			return nil
		})
		if value, _, getErr := s.Get(ctx, bystander, "gift"); err != nil || getErr != nil || value != edit[1] {
			return "", errors.Join(err, getErr, fmt.Errorf("one refresh after %s, the zone reads %q", edit[0], value))
		}
	}
	return "outside writer: an insert, an edit and a deletion each arrived within one refresh", nil
}
