package databucket

import "slices"

// A txReader has the reads that scripts need within a transaction, beyond a Tx's
// own. See txlink.Reader.
type txReader struct{ tx *Tx }

func (r txReader) Lookup(scope Scope, key string) (Bucket, bool, error) {
	t, err := r.tx.store.table.text.checkKey(scope, key, readOptions{})
	var locked *lockedRow
	if err == nil {
		locked, err = r.tx.lock(t.rowKey)
	}
	if err != nil {
		return Bucket{}, false, keyError("get", scope, key, err)
	}
	value, ok := locked.draft.get(t.path)
	return Bucket{Scope: scope, Key: key, Value: value, Expires: expiryTime(locked.draft.base.expires)}, ok, nil
}

// List leaves it to the server to say which keys have the prefix. Those that the
// transaction has created are there too, as placeholders.
func (r txReader) List(scope Scope, prefix string) (buckets []Bucket, err error) {
	tx := r.tx
	var keys []rowKey
	if err = tx.store.checkPrefix(scope, prefix); err == nil {
		keys, err = tx.sql.keysOf(scope, prefix)
	}
	locked := func(k rowKey) *lockedRow { return tx.rows[tx.store.table.match.canonical(k)] }
	if more := slices.DeleteFunc(slices.Clone(keys), func(k rowKey) bool { return locked(k) != nil }); err == nil && len(more) > 0 {
		_, err = tx.lockAll(more, true)
	}
	if err != nil {
		return nil, keyError("list", scope, prefix, err)
	}
	for _, k := range keys {
		if d := &locked(k).draft; d.live() {
			now := d.row()
			buckets = append(buckets, Bucket{Scope: scope, Key: k.key, Value: now.value, Expires: expiryTime(now.expires)})
		}
	}
	return buckets, nil
}

func (r txReader) TopClients(key string, n int) (top []Bucket, err error) {
	s, t := r.tx.store, r.tx.sql
	if err = s.checkHolders(KindClient, key); err == nil {
		err = t.withDraftsWritten(func() (err error) {
			top, err = s.repo.top(t.ctx, t.conn, KindClient, key, n, s.now())
			return err
		})
	}
	return top, opError("top client "+quote(key), err)
}

func (r txReader) Rank(scope Scope, key string) (place int, ok bool, err error) {
	s, t := r.tx.store, r.tx.sql
	target, err := s.table.text.checkKey(scope, key, readOptions{literal: true})
	if err == nil {
		err = t.withDraftsWritten(func() (err error) {
			place, err = s.repo.rank(t.ctx, t.conn, target.rowKey, s.now())
			return err
		})
	}
	return place, place > 0 && err == nil, keyError("rank", scope, key, err)
}

// withDraftsWritten lets a query over integers see the transaction's changes, which
// otherwise reach the table only at the commit. A deleted row is written as "".
// The savepoint also takes back whatever triggers have recorded.
func (t *transaction) withDraftsWritten(query func() error) error {
	changed := slices.DeleteFunc(slices.Clone(t.rows), func(r *lockedRow) bool { return !r.changed() })
	if len(changed) == 0 {
		return query()
	}
	for _, r := range changed {
		if err := t.checkEdits(r); err != nil {
			return err
		}
	}
	t.exec("SAVEPOINT databucket_drafts")
	t.update(changed)
	if err := query(); err != nil {
		return t.conn.Fail(err)
	}
	t.exec("ROLLBACK TO SAVEPOINT databucket_drafts")
	return t.conn.Err()
}
