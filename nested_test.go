package databucket_test

import (
	"errors"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

func TestNestedKeys(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	for _, scope := range []databucket.Scope{alice, bob, global} {
		z.set(scope, "quest.stage", "007")
		z.set(scope, "QUEST.boss.Name", `{"x":1}`)
		z.set(scope, "quest.boss.name", "")
		z.set(scope, "quest..", "empty names")
		z.set(scope, "quest.0", "no index")
		for key, want := range map[string]string{
			"quest":           `{"":{"":"empty names"},"0":"no index","boss":{"Name":"{\"x\":1}","name":""},"stage":"007"}`,
			"quest.boss":      `{"Name":"{\"x\":1}","name":""}`,
			"quest.boss.Name": `{"x":1}`, "quest.boss.name": "", "quest.stage": "007", "quest.": `{"":"empty names"}`,
			"quest.boss.NAME": none, "quest.boss.Name.x": none, "quest.stage.deeper": none, "quest.*": none, "other.a": none,
		} {
			z.want(scope, key, want)
		}
		z.del(scope, "quest.nothing", false)
		z.del(scope, "quest.stage.deeper", false)
		z.del(scope, "quest..", true)
		z.want(scope, "quest.", "{}")
		for _, key := range []string{"quest.", "quest.0", "quest.boss"} {
			z.del(scope, key, true)
		}
		z.want(scope, "quest", `{"stage":"007"}`)
		z.del(scope, "quest.stage", true)
		z.want(scope, "quest", none)

		z.set(scope, "tree.leaf", "1")
		z.set(scope, "tree", "flat")
		z.want(scope, "tree.leaf", none)
		z.del(scope, "tree.leaf", false)
		z.del(scope, "tree", true)
	}
	testkit.Equal(t, "table", z.table(), "")
}

func TestNestedWritesDestroyNothing(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	for value, keys := range map[string][]string{
		`{"o":{"a":"1"},"l":[1],"s":"x","n":null,"e":{}}`: {"k.o", "k.l", "k.e", "k.l.0", "k.s.a", "k.n.a", "k.o.a.b"},
		"plain": {"k.a"}, "": {"k.a"}, "[1]": {"k.a"}, "5": {"k.a"}, `{"a":1} x`: {"k.b"}, `{"a":`: {"k.b"},
		`{"lone":"\ud800"}`: {"k.b"}, `{"lone":"\\\udc00"}`: {"k.b"},
	} {
		z.set(global, "k", value)
		for _, key := range keys {
			is(t, z.Set(t.Context(), global, key, "v"), databucket.ErrPathConflict, key)
			z.want(global, "k", value)
		}
	}
}

func TestNestedRowsAreWhatEQEmuStores(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(global, "k", ` { "z": 1.10, "big": 123456789012345678901234567890, "e": 1E+2, "m": -0, "é": [ {"b":true, "a":null} ], "Z": "\u00e9\/\ud83d\udc09\\ud800" } `)
	z.want(global, "k.z", "1.10")
	z.want(global, "k.é", `[{"a":null,"b":true}]`)
	z.set(global, "k.text", "<>&/\u2028\x7f\"\\\b\f\n\r\t\x00\x1f")
	z.want(global, "k", `{"Z":"é/🐉\\ud800","big":123456789012345678901234567890,"e":1E+2,"m":-0,"text":"<>&/`+"\u2028\x7f"+
		`\"\\\b\f\n\r\t\u0000\u001f","z":1.10,"é":[{"a":null,"b":true}]}`)
	z.set(global, "n", `{"count":41}`)
	z.incr(global, "n.count", 1, 42)
	z.want(global, "n", `{"count":42}`)
}

func TestNestedKeysShareTheRowsExpiry(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	z.set(alice, "k", `{"a":"1","b":"2"}`, databucket.TTL(time.Minute))
	z.set(alice, "k.c", "3")
	z.del(alice, "k.a", true)
	z.expires(alice, "k.c", 60)
	z.clock.Advance(61 * time.Second)
	z.want(alice, "k.c", none)
	z.claim(alice, "k.c", "4", true)
	z.want(alice, "k", `{"c":"4"}`)
	z.expires(alice, "k", 0)
}

func TestNestedLimits(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	deepest := strings.Repeat("k", 100) + strings.Repeat(".a", databucket.MaxPathDepth)
	z.set(global, deepest, "1")
	z.want(global, deepest, "1")
	fits := strings.Repeat("v", databucket.MaxValueSize-len(`{"a":""}`))
	z.set(global, "k.a", fits)
	is(t, z.Set(t.Context(), global, "k.b", ""), databucket.ErrInvalidValue)
	z.want(global, "k", `{"a":"`+fits+`"}`)
}

func TestLiteralKeys(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.outside(alice, "v1.2", "1")
	z.load(alice)
	z.wantAt(0, alice, "v1.2", none)
	z.wantAt(0, alice, "v1.2", "1", databucket.Literal())
	z.incr(alice, "v1.2", 1, 2, databucket.Literal())
	z.set(alice, ".x", "3", databucket.Literal(), databucket.TTL(time.Hour))
	z.del(alice, "v1.2", true, databucket.Literal())
	testkit.Equal(t, "table", z.table(), ".x|3")
}

func TestZonesWriteDifferentPathsOfOneRow(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.together(4, func(i int, s *databucket.Store) error {
		err := s.Load(t.Context(), alice)
		for n := range 25 {
			err = errors.Join(err, s.Set(t.Context(), alice, "pop."+strconv.Itoa(i*25+n), "1"))
		}
		return err
	})
	for n := range 100 {
		z.want(alice, "pop."+strconv.Itoa(n), "1")
	}
}

// Parsing the row for each path would allocate a hundred times as much for ten times the paths.
func TestManyPathsOfOneRowTakeLinearMemory(t *testing.T) {
	z := newZone(t)
	allocated := func(paths int) uint64 {
		values := map[string]string{}
		for i := range paths {
			values["row"+strconv.Itoa(paths)+".p"+strconv.Itoa(i)] = "1"
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		must(t, z.SetMany(t.Context(), global, values))
		z.wantMany(1, global, values)
		must(t, z.Transact(t.Context(), func(tx *databucket.Tx) (err error) {
			for key := range values {
				err = errors.Join(err, errOf(tx.Incr(global, key, 1)), errOf(tx.Delete(global, key)))
			}
			return err
		}))
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	if small, large := allocated(160), allocated(1600); large > 20*small {
		t.Errorf("%d bytes for 160 paths, and %d for 1,600", small, large)
	}
}
