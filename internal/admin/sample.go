package admin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/databucket/databucket/internal/words"
)

// A Sample counts the buckets of a change, and keeps a few of their keys.
type Sample struct {
	N    int64
	Keys []string
	More bool // there are other keys too
}

// Add counts a bucket.
func (s *Sample) Add(key string) {
	s.N++
	switch {
	case slices.Contains(s.Keys, key):
	case len(s.Keys) < 3:
		s.Keys = append(s.Keys, key)
	default:
		s.More = true
	}
}

// Describe gives the count, then which, and then the keys.
func (s Sample) Describe(which string) string {
	return strings.TrimSpace(words.Count(s.N, "bucket")+" "+which) + s.KeyList()
}

// KeyList gives the keys in brackets, after a space, or "" if there are none.
func (s Sample) KeyList() string {
	if len(s.Keys) == 0 {
		return ""
	}
	var quoted []string
	for _, key := range slices.Sorted(slices.Values(s.Keys)) {
		quoted = append(quoted, fmt.Sprintf("%.40q", key))
	}
	if s.More {
		quoted = append(quoted, "...")
	}
	return " (" + strings.Join(quoted, ", ") + ")"
}
