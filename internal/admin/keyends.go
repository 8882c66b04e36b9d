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
	"github.com/databucket/databucket/internal/owners"
)

// KeyEnds is the index that data_buckets lacks: of global keys by their last
// word, such as the 42 of lockout_42. It reads the keys once, and history, which
// has such an index, supplies those that have come since. So it is for a program
// that shows many players. The zero KeyEnds is ready, and safe for concurrent use.
type KeyEnds struct {
	mu     sync.Mutex
	byWord map[string][]string // never changed, only replaced
	readAt time.Time           // by the database's clock
	until  time.Time           // by ours
}

const (
	// keyEndsLifetime bounds how long a table that was swapped in, which fires no trigger, goes unseen.
	keyEndsLifetime = 5 * time.Minute
	// keyEndsOverlap covers the transactions that were open while the keys were read.
	keyEndsOverlap = time.Minute
)

// Narrow returns a target with the same buckets as t has now, whose patterns
// all begin with text, so that the table's own index finds them. Where history
// cannot vouch for that, it returns t.
func (k *KeyEnds) Narrow(ctx context.Context, a *Admin, t Target) (Target, error) {
	if t.Player == nil {
		return t, nil
	}
	var starts, ends []string
	for _, pattern := range t.Player.KeyPatterns {
		switch word := lastWord(pattern); {
		case !strings.HasPrefix(pattern, "*"):
			starts = append(starts, pattern)
		case len(pattern) == len("*-")+len(word) && word != "" && !strings.Contains(word, "*"):
			ends = append(ends, pattern)
		default: // a name of several words, or a pattern of the operator's
			return t, nil
		}
	}
	status, err := a.History.QuickStatus(ctx)
	if err != nil || status.Since.IsZero() || status.Outdated || len(starts) == 0 {
		return t, nil // if the database is at fault, reading the buckets will say so
	}
	byWord, readAt, err := k.current(ctx, a, status.Since)
	if err != nil {
		return t, err
	}
	var keys []string
	for _, pattern := range ends {
		keys = append(keys, byWord[lastWord(pattern)]...)
	}
	for r, err := range a.History.Log(ctx, history.Filter{Player: &history.Player{Keys: ends}, Since: readAt.Add(-keyEndsOverlap)}) {
		if err != nil {
			return t, err
		}
		keys = append(keys, r.Key)
	}
	slices.Sort(keys)
	keys = slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return !t.Has(databucket.Global(), key) })
	if len(keys) > pageSize {
		return t, nil
	}
	narrow := *t.Player
	narrow.KeyPatterns = slices.Concat(starts, keys) // a * in a key matches more, but nothing with another end
	t.Player = &narrow
	return t, nil
}

// lastWord is what follows the last - or _, in lower case, or "" if there is neither.
func lastWord(key string) string {
	i := strings.LastIndexAny(key, "-_")
	if i < 0 {
		return ""
	}
	return strings.ToLower(key[i+1:])
}

// current reads the keys again if they are old, or if history has had a gap since they were read.
func (k *KeyEnds) current(ctx context.Context, a *Admin, noGapSince time.Time) (map[string][]string, time.Time, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Now().Before(k.until) && !noGapSince.After(k.readAt) {
		return k.byWord, k.readAt, nil
	}
	readAt, err := a.History.Now(ctx)
	if err != nil {
		return nil, readAt, err
	}
	byWord := map[string][]string{}
	err = a.DB.Stream(ctx, func(rows *sql.Rows) (bool, error) {
		var key sql.NullString
		err := rows.Scan(&key)
		if word := lastWord(key.String); word != "" {
			byWord[word] = append(byWord[word], key.String)
		}
		return true, err
	}, "SELECT `key` FROM data_buckets WHERE "+owners.Selection{Scope: databucket.Global()}.Where())
	if err == nil {
		k.byWord, k.readAt, k.until = byWord, readAt, time.Now().Add(keyEndsLifetime)
	}
	return byWord, readAt, err
}
