package zonecache

import (
	"maps"
	"slices"

	"github.com/databucket/databucket/internal/core"
)

// listWriteLocked lists a write with its owners. A reply then looks only at the
// writes that concern it, however many others are under way.
func (r *Request) listWriteLocked() {
	for k := range r.ascii {
		o := r.owners[k.Scope]
		if o.writing == nil {
			o.writing = map[string]int{}
		}
		o.writing[k.Key]++
		if len(r.ascii) > 1 {
			if o.commits == nil {
				o.commits = map[*Request]struct{}{}
			}
			o.commits[r] = struct{}{}
		}
	}
}

func (r *Request) unlistKeysLocked() {
	for k := range r.ascii {
		writing := r.owners[k.Scope].writing
		writing[k.Key]--
		if writing[k.Key] == 0 {
			delete(writing, k.Key)
		}
	}
}

func (r *Request) unlistCommitLocked() {
	for _, o := range r.owners {
		delete(o.commits, r)
	}
}

// keepCommitsWholeLocked guards against this ordering:
//
//	a write of a and z commits; a read brings the new a; the write's reply
//
// Until the reply, the cache would have the new a and the old z. So when an
// answer about some owners has news of a key that a write under way is changing,
// that write's other keys become unknown, unless the same answer covers them.
func (c *Cache) keepCommitsWholeLocked(owners map[core.ScopeID]*owner, answer func(core.RowKey) (answered, news bool)) {
	var commits []*Request
	for _, o := range owners {
		for w := range o.commits {
			if !slices.Contains(commits, w) {
				commits = append(commits, w)
			}
		}
	}
	for _, w := range commits {
		var others []core.RowKey
		anyNews := false
		for k := range w.ascii {
			answered, news := answer(k)
			anyNews = anyNews || news
			if !answered {
				others = append(others, k)
			}
		}
		if !anyNews {
			continue
		}
		for _, k := range others {
			if o := c.findOwner(k.Scope); o != nil {
				c.putLocked(o, k.Key, core.Row{}, c.newStampLocked())
				if c.needsReadingLocked(o, k.Key) {
					c.onGap(k)
				}
			}
		}
		if w.inDoubt() {
			w.unlistCommitLocked() // no reply will come to do it
		}
	}
}

// WithWholeCommits adds to some gaps the other keys of the writes under way that
// have one of them. Filled one at a time, each would make a gap of the others again.
func (c *Cache) WithWholeCommits(gaps []core.RowKey) []core.RowKey {
	c.mu.Lock()
	defer c.unlock()
	keys, added := map[core.RowKey]struct{}{}, map[*Request]bool{}
	for _, k := range gaps {
		k = c.match().Canonical(k)
		keys[k] = struct{}{}
		if o := c.findOwner(k.Scope); o != nil {
			for w := range o.commits {
				if _, has := w.ascii[k]; has && !added[w] {
					added[w] = true
					maps.Copy(keys, w.ascii)
				}
			}
		}
	}
	if len(added) == 0 {
		return gaps
	}
	return slices.Collect(maps.Keys(keys))
}
