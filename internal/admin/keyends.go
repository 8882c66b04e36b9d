package admin

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/history"
)

// KeyEnds is the index that data_buckets lacks: of global keys by each word but
// their first, such as the 42 of lockout_42. It is for a program that shows many
// players. The zero KeyEnds is ready, and safe for concurrent use.
//
// It reads the keys every few minutes. History, which has an index of their last
// words, supplies those that have come since. So only a new key with a player in
// its middle, which is no more than a possible match, is found late.
type KeyEnds struct {
	mu     sync.Mutex
	byWord map[string][]string // never changed, only replaced
	past   []string            // the keys in history, which may have left the table
	readAt time.Time           // by the database's clock
}

const (
	// keyEndsLifetime also bounds how long a table that was swapped in, which fires no trigger, goes unseen.
	keyEndsLifetime = 5 * time.Minute
	// keyEndsOverlap covers the transactions that were open while the keys were read.
	keyEndsOverlap = time.Minute
)

// Narrow returns a target with the same buckets and records as t, which indexes
// can find. Where history cannot vouch for that, it returns t.
func (k *KeyEnds) Narrow(ctx context.Context, a *Admin, t Target) (Target, error) {
	if t.Player == nil {
		return t, nil
	}
	var ends, wanted []string
	for _, pattern := range t.Player.wildcards(t.leastMatch()) {
		if !strings.HasPrefix(pattern, "*") {
			continue
		}
		parts := laterWords(pattern)
		if parts = slices.DeleteFunc(parts, func(word string) bool { return word == "" || strings.Contains(word, "*") }); len(parts) == 0 {
			return t, nil // a pattern of the operator's
		}
		if wanted = append(wanted, parts[0]); !strings.HasSuffix(pattern, "*") {
			ends = append(ends, pattern)
		} else if t.Player.rules[0].match == Certain {
			return t, nil // which must not be found late
		}
	}
	h, err := a.OpenHistory(ctx)
	if err != nil {
		return t, err
	}
	status, err := h.QuickStatus(ctx)
	if err != nil || status.Since.IsZero() || status.Outdated || len(wanted) == 0 {
		return t, nil //nolint:nilerr // if the database is at fault, reading the buckets will say so
	}
	byWord, readAt, err := k.current(ctx, a, status.Since)
	if err != nil {
		return t, err
	}
	keys, err := h.Keys(ctx, history.Filter{Player: &history.Player{Keys: ends}, Since: readAt.Add(-keyEndsOverlap)})
	if err != nil {
		return t, err
	}
	for _, word := range slices.Compact(slices.Sorted(slices.Values(wanted))) {
		keys = append(keys, byWord[word]...)
	}
	slices.Sort(keys)
	keys = slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return !t.Has(databucket.Global(), key) })
	if len(keys) <= pageSize {
		t.indexed = &keys
	}
	return t, nil
}

// laterWords returns what follows each - or _, in lower case.
func laterWords(key string) []string {
	return strings.Split(strings.ReplaceAll(strings.ToLower(key), "_", "-"), "-")[1:]
}

// current reads the keys again if they are old, or if history has had a gap since they were read.
func (k *KeyEnds) current(ctx context.Context, a *Admin, noGapSince time.Time) (map[string][]string, time.Time, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := a.Now()
	if now.Before(k.readAt.Add(keyEndsLifetime)) && !noGapSince.After(k.readAt) {
		return k.byWord, k.readAt, nil
	}
	since := history.Filter{Scope: databucket.Global()}
	if !k.readAt.IsZero() {
		since.Since = k.readAt.Add(-keyEndsOverlap)
	}
	past, err := a.history.Keys(ctx, since)
	if err != nil {
		return nil, now, err
	}
	past = slices.Compact(slices.Sorted(slices.Values(append(past, k.past...))))
	byWord := map[string][]string{}
	add := func(key string) {
		for _, word := range laterWords(key) {
			byWord[word] = append(byWord[word], key)
		}
	}
	for _, key := range past {
		add(key)
	}
	err = a.db.Stream(ctx, func(rows *sql.Rows) (bool, error) {
		var key sql.NullString
		err := rows.Scan(&key)
		if _, known := slices.BinarySearch(past, key.String); !known {
			add(key.String)
		}
		return true, err
	}, "SELECT `key` FROM data_buckets WHERE "+One(databucket.Global()).Where())
	if err == nil {
		k.byWord, k.past, k.readAt = byWord, past, now
	}
	return byWord, now, err
}
