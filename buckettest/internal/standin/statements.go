package standin

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// This file knows the shapes of the statements in the root's repository files.

// A session runs one connection's statements.
type session struct {
	db *Database
	tx table // the rows as its transaction sees them; nil outside one
}

// keyAt reads a key and the six columns of its scope.
func (d *Database) keyAt(key driver.Value, columns []driver.Value) rowKey {
	id := func(i int) uint64 { n, _ := columns[i].(uint64); return n }
	scope := owners.Row{
		Account: sql.Null[uint64]{V: id(0), Valid: true}, Character: id(1), NPC: id(2), Bot: id(3), Zone: uint16(id(4)), Instance: uint16(id(5)),
	}.Scope()
	k := rowKey{scope, strings.ToLower(fmt.Sprint(key))}
	if d.ids[k] == 0 {
		d.ids[k] = len(d.ids) + 1
	}
	return k
}

// keyIn finds the row that a statement's WHERE names.
func (d *Database) keyIn(query string, args []driver.Value) rowKey {
	before, _, _ := strings.Cut(query, "`key` = ?")
	i := strings.Count(before, "?")
	return d.keyAt(args[i], args[i+1:])
}

func rowOf(value, expires driver.Value) row {
	text, _ := value.(string)
	n, _ := expires.(int64)
	return row{text, n}
}

func (s *session) query(query string, args []driver.Value) (found [][]driver.Value, err error) {
	d := s.db
	switch {
	case strings.HasPrefix(query, "SELECT CASE"): // no hold is ever lost
		return [][]driver.Value{{0}}, nil
	case strings.Contains(query, " AS n, "):
		return s.selectByKey(query, args)
	case strings.Contains(query, "(account_id | npc_id | "):
		return d.load(query)
	case !strings.Contains(query, "`key` = ? AND account_id = ?"):
		return nil, d.unexpected("call that a Mock has no expectation for (%.60s...)", query)
	}
	k := d.keyIn(query, args)
	err = d.read(k)
	if r, ok := d.rows[k]; ok {
		found = append(found, []driver.Value{r.value, r.expires})
	}
	return found, err
}

// getHeld is the read of a store that holds the owner.
func (s *session) getHeld(query string, args []driver.Value) ([][]driver.Value, error) {
	k := s.db.keyIn(query, args)
	err := s.db.read(k)
	if r, ok := s.db.rows[k]; ok {
		return [][]driver.Value{{0, 1, r.value, r.expires}}, err
	}
	return [][]driver.Value{{0, nil, nil, nil}}, err
}

var firstNumber = regexp.MustCompile(`\d+`)

func (s *session) selectByKey(query string, args []driver.Value) (found [][]driver.Value, err error) {
	d := s.db
	for part := range strings.SplitSeq(query, " UNION ALL ") {
		n := strings.Count(part, "?")
		keys, columns := args[(n-6)/2:n-6], args[n-6:]
		args = args[n:]
		first, _ := strconv.Atoi(firstNumber.FindString(part))
		for i, key := range keys {
			k := d.keyAt(key, columns)
			if s.tx == nil { // GetMany is a Get of each key
				if err := d.read(k); err != nil {
					return nil, err
				}
				if r, ok := d.rows[k]; ok {
					found = append(found, []driver.Value{first + i, r.value, r.expires})
				}
				continue
			}
			if _, reserved := s.tx[k]; !reserved || !strings.Contains(part, "FOR UPDATE") {
				d.prepare(d.calls[0], d.rows, k)
				d.prepare(d.calls[0], s.tx, k)
			}
			if r, ok := s.tx[k]; ok && r == placeholder {
				found = append(found, []driver.Value{first + i, d.ids[k], nil, 1, false})
			} else if ok {
				found = append(found, []driver.Value{first + i, d.ids[k], r.value, r.expires, false})
			}
		}
	}
	return found, nil
}

var (
	placeholder = row{expires: 1}
	zoneOwners  = regexp.MustCompile(`zone_id = (\d+) AND instance_id = (\d+)`)
	idLists     = regexp.MustCompile(`(character|bot)_id IN \(([^)]+)\)`)
	inList      = regexp.MustCompile(`id IN \(([^)]+)\)`)
)

func (d *Database) load(query string) (found [][]driver.Value, err error) {
	var names []string
	for _, m := range zoneOwners.FindAllStringSubmatch(query, -1) {
		names = append(names, "zone:"+m[1]+":"+m[2])
	}
	for _, m := range idLists.FindAllStringSubmatch(query, -1) {
		for id := range strings.SplitSeq(m[2], ", ") {
			names = append(names, strings.Replace(m[1], "character", "client", 1)+":"+id)
		}
	}
	for _, name := range names {
		scope, _ := databucket.ParseScope(name) // the store has checked it
		// A Load's owners may be expected in any order.
		i := slices.IndexFunc(d.calls, func(c *Call) bool { return c.Kind != Load || c.Scope == scope })
		if i < 0 || d.calls[i].Kind != Load {
			return nil, d.unexpected("Load of %s", scope)
		}
		d.calls[0], d.calls[i] = d.calls[i], d.calls[0]
		owner := scope.ID()
		if scope.Kind() == databucket.KindZone {
			owner = owner<<16 | uint64(scope.InstanceID())
		}
		maps.DeleteFunc(d.rows, func(k rowKey, _ row) bool { return k.scope == scope })
		for key, value := range d.calls[0].Rows {
			d.rows[rowKey{scope, strings.ToLower(key)}] = row{value: value}
			found = append(found, []driver.Value{int64(owner), key, value, 0})
		}
		if failure := d.met(); failure != nil {
			err = failure
		}
	}
	return found, err
}

// A result is a reply to a write.
type result struct{ rows, id int64 }

func (r result) RowsAffected() (int64, error) { return r.rows, nil }
func (r result) LastInsertId() (int64, error) { return r.id, nil }

func (s *session) exec(query string, args []driver.Value) (result, error) {
	d := s.db
	switch {
	case strings.HasPrefix(query, "INSERT INTO databucket_holds"):
		return result{}, nil
	case query == "START TRANSACTION":
		if len(d.calls) == 0 || d.calls[0].Kind != Transaction {
			return result{}, d.unexpected("transaction")
		}
		if c := d.calls[0]; c.Err != nil && !c.ErrOnWrite {
			return result{}, d.met()
		}
		s.tx = maps.Clone(d.rows)
		return result{}, nil
	case query == "COMMIT" || query == "ROLLBACK":
		return result{}, s.end(query)
	case s.tx != nil:
		s.change(query, args)
		return result{}, nil
	case strings.HasPrefix(query, "INSERT"):
		return d.insert(query, args)
	case !strings.Contains(query, "`key` = ? AND account_id = ?"):
		return result{}, d.unexpected("call that a Mock has no expectation for (%.60s...)", query)
	}
	return d.change(query, args)
}

func (s *session) end(query string) error {
	after := s.tx
	s.tx = nil
	if after == nil { // its START was refused
		return nil
	}
	what := "commit"
	if query == "ROLLBACK" {
		what, after = "rollback", s.db.rows
	}
	err := s.db.commit(what, after)
	if query == "ROLLBACK" {
		return nil
	}
	return err
}

// change is a write within a transaction.
func (s *session) change(query string, args []driver.Value) {
	if strings.HasPrefix(query, "INSERT") {
		for values := range slices.Chunk(args, 9) {
			if k := s.db.keyAt(values[0], values[1:]); values[7] != nil {
				s.tx[k] = rowOf(values[7], values[8])
			} else if _, exists := s.tx[k]; !exists {
				s.tx[k] = placeholder
			}
		}
		return
	}
	ids := strings.Split(inList.FindStringSubmatch(query)[1], ", ")
	for k, id := range s.db.ids {
		if i := slices.Index(ids, strconv.Itoa(id)); i >= 0 && strings.HasPrefix(query, "DELETE") {
			delete(s.tx, k)
		} else if i >= 0 {
			s.tx[k] = rowOf(args[i], args[len(ids)+i])
		}
	}
}

func (d *Database) insert(query string, args []driver.Value) (result, error) {
	k := d.keyAt(args[0], args[1:])
	if _, err := d.next(k, "Set"); err != nil {
		return result{}, err
	}
	if _, exists := d.rows[k]; exists && !strings.Contains(query, "ON DUPLICATE KEY") {
		return result{}, &mysql.MySQLError{Number: sqlconn.Duplicate, Message: "Duplicate entry"}
	}
	after := maps.Clone(d.rows)
	after[k] = rowOf(args[7], args[8])
	return result{rows: 1}, d.commit("write", after)
}

// change is an UPDATE or DELETE of one row.
func (d *Database) change(query string, args []driver.Value) (result, error) {
	k, what := d.keyIn(query, args), "Set"
	if strings.HasPrefix(query, "DELETE") {
		what = "Delete"
	} else if strings.Contains(query, "LAST_INSERT_ID") {
		what = "Incr"
	}
	if _, err := d.next(k, what); err != nil {
		return result{}, err
	}
	before, exists := d.rows[k]
	after, reply := maps.Clone(d.rows), result{rows: 1}
	guard, _, guarded := strings.Cut(query, "CONVERT(? USING")
	switch {
	case guarded && (!exists || args[strings.Count(guard, "?")] != before.value), !exists && what != "Delete":
		return result{}, nil
	case what == "Delete":
		delete(after, k)
		if !exists {
			reply.rows = 0
		}
	case what == "Incr":
		n, _ := strconv.ParseInt(before.value, 10, 64) // a wrong one fails the comparison
		delta, _ := args[2].(int64)
		after[k], reply.id = row{value: strconv.FormatInt(n+delta, 10)}, (n+delta)^(-1<<63)
	default:
		assignments, _, _ := strings.Cut(query, " WHERE ")
		after[k] = rowOf(args[0], args[strings.Count(assignments, "?")-1])
	}
	return reply, d.commit(what, after)
}
