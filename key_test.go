package databucket_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/core"
	"github.com/databucket/databucket/internal/testkit"
)

// collations are the five in the wild.
var collations = []string{"utf8mb4_general_ci", "utf8mb3_general_ci", "utf8mb4_unicode_ci", "utf8mb4_0900_ai_ci", "latin1_swedish_ci"}

// The cache folds keys on these collations, so the unique index must do just that.
func TestASCIIKeysDifferOnlyByCase(t *testing.T) {
	t.Parallel()
	for _, collation := range append([]string{"utf8mb3_unicode_ci", "utf8mb4_unicode_520_ci", "utf8mb3_unicode_520_ci", "utf8mb3_0900_ai_ci"}, collations...) {
		t.Run(collation, func(t *testing.T) {
			z := openZone(t, collated(t, collation))
			// Every ASCII key of one or two characters.
			z.sql.Do("INSERT INTO data_buckets (`key`) SELECT CONVERT(IF(n < 95, CHAR(32 + n), CHAR(31 + n DIV 95, 32 + n % 95)) USING utf8mb4) FROM " +
				testkit.Numbers(4) + " WHERE n < 96 * 95 AND n % 95 <> 0 ON DUPLICATE KEY UPDATE value = 'again'")
			testkit.Equal(t, "distinct keys", z.sql.Text("SELECT COUNT(*) FROM data_buckets"), "4760") // (1 + 69) * 68
			z.load(alice)
			z.wantAt(0, alice, "CharMaxLevel", none)
			z.set(alice, "CharMaxlevel", "60")
			z.wantAt(0, alice, "CharMaxLevel", "60")
		})
	}
}

func TestKeysThatAreNotASCII(t *testing.T) {
	t.Parallel()
	for _, collation := range collations {
		t.Run(collation, func(t *testing.T) {
			z := openZone(t, collated(t, collation))
			z.load(alice)
			z.set(alice, "cafe", "1")
			z.wantAt(1, alice, "café", "1")
			z.wantAt(1, alice, "café", "1")
			z.set(alice, "café", "2")
			z.wantAt(0, alice, "cafe", "2")
			z.del(alice, "café", true)
			z.want(alice, "cafe", none)

			z.set(alice, "é", "3")
			z.set(alice, "plain", "4")
			z.load(alice)
			z.wantAt(0, alice, "plain", "4")
			for _, trips := range []int{1, 0} {
				z.wantAt(trips, alice, "e", "3")
				z.wantAt(trips, alice, "missing", none)
			}
			z.outside(alice, "é", "5")
			z.refresh()
			z.wantAt(0, alice, "e", "5")
			z.wantAt(0, alice, "missing", none)
		})
	}
}

func TestCollationsThatDoNotFold(t *testing.T) {
	t.Parallel()
	z := openZone(t, collated(t, "utf8mb4_bin"))
	z.load(alice)
	z.set(alice, "k", "lower")
	z.wantAt(0, alice, "K", none)
	z.set(alice, "K", "upper")
	z.load(alice)
	z.wantAt(0, alice, "k", "lower")
	z.wantAt(0, alice, "K", "upper")

	z = openZone(t, collated(t, "utf8mb4_turkish_ci"))
	z.load(alice)
	z.set(alice, "i", "dotted")
	z.want(alice, "I", none)
	z.set(alice, "k", "1")
	z.want(alice, "K", "1")
}

func TestTextThatTheTableCannotHold(t *testing.T) {
	t.Parallel()
	for collation, c := range map[string]struct{ fits, misfit string }{
		"utf8mb3_general_ci": {"日本", "🐉"},
		"latin1_swedish_ci":  {"€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ\u0081é", "日"},
	} {
		z := openZone(t, collated(t, collation))
		z.set(global, c.fits, c.fits)
		z.swap(global, c.fits, c.fits, c.fits+"!", true)
		z.claim(global, c.fits, c.fits, false)
		z.want(global, c.fits, c.fits+"!")
		z.costs(0, func() {
			is(t, errOf2(z.Get(t.Context(), global, c.misfit)), databucket.ErrInvalidKey, "character set")
			is(t, z.Set(t.Context(), global, c.misfit, "v"), databucket.ErrInvalidKey)
			is(t, z.Set(t.Context(), global, "k."+c.misfit, "v"), databucket.ErrInvalidKey)
			is(t, z.Set(t.Context(), global, "k", c.misfit), databucket.ErrInvalidValue)
		})

		// New cannot know the charset, so there the server refuses.
		s, err := databucket.New(testkit.Connect(t, testkit.WithParams(z.sql.DSN, "sql_mode='STRICT_ALL_TABLES'")).DB)
		must(t, err)
		is(t, errOf2(s.Get(t.Context(), global, c.misfit)), databucket.ErrInvalidKey)
		is(t, s.Set(t.Context(), global, "k", c.misfit), databucket.ErrInvalidValue)
		must(t, s.Close())
	}
}

// A C++ zone that sets no charset writes UTF-8 over a latin1 connection.
func TestCharsetOfTheDSNIsHonoured(t *testing.T) {
	t.Parallel()
	for _, collation := range []string{"latin1_swedish_ci", "utf8mb4_general_ci"} {
		z := openZone(t, testkit.WithParams(collated(t, collation), "charset=latin1"))
		z.outside(alice, "name", "Zoë 🐉")
		z.want(alice, "name", "Zoë 🐉")
		z.swap(alice, "name", "Zoë 🐉", "日本", true)
		testkit.Equal(t, "their view", z.table(), "name|日本")
		is(t, z.Set(t.Context(), alice, strings.Repeat("é", 50)+" ", "v"), databucket.ErrInvalidKey)
		if collation != "latin1_swedish_ci" {
			// Stored, this is over the limit only by spaces, which strict mode would cut.
			is(t, z.Set(t.Context(), alice, "k", "é"+strings.Repeat(" ", databucket.MaxValueSize-2)), databucket.ErrInvalidValue)
		}
	}
}

func TestAKeyThatIsNotASCIICostsOnlyItsLookalikes(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.set(alice, "gold", "1")
	z.load(alice)
	z.costs(2, func() { z.set(alice, "met_José", "yes") })
	for range 2 {
		z.wantAt(0, alice, "gold", "1")
		z.wantAt(0, alice, "met_king", none)
		z.want(alice, "MET_JOSE", "yes")
		z.want(alice, "met_Joseph", none)
		z.refresh()
		z.wantAt(0, alice, "met_jose", "yes")
		z.wantAt(0, alice, "met_Joseph", none)
	}
	z.sql.Do("UPDATE data_buckets SET `key` = 'met_Jósëph' WHERE value = 'yes'")
	z.refresh()
	z.wantAt(0, alice, "met_jose", none)
	z.wantAt(0, alice, "met_Joseph", "yes")
}

func TestNestedWriteNeverStoresQuestionMarks(t *testing.T) {
	t.Parallel()
	dsn := collated(t, "utf8mb4_general_ci")
	wide, narrow := openZone(t, dsn), openZone(t, testkit.WithParams(dsn, "charset=latin1"))
	wide.set(global, "row.name", "日本")
	is(t, narrow.Set(t.Context(), global, "row.level", "1"), databucket.ErrInvalidValue, "latin1")
	wide.want(global, "row", `{"name":"日本"}`)
}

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
		`{"o":{"a":"1"},"l":[1],"s":"x","n":null,"e":{}}`: {"k.o", "k.l", "k.e", "k.l.0", "k.s.a", "k.o.a.b"},
		"plain": {"k.a"}, "[1]": {"k.a"}, "5": {"k.a"}, `{"a":1} x`: {"k.b"}, `{"a":`: {"k.b"},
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

// stores checks that value is kept as text and comes back, and that bad texts are errors.
func stores[T any](z zone, value T, text string, bad ...string) {
	z.t.Helper()
	const key = "typed"
	k, ctx := databucket.Key[T](key), z.t.Context()
	must(z.t, k.Set(ctx, z.Store, alice, value))
	z.want(alice, key, text)
	must(z.t, z.Transact(ctx, func(tx *databucket.Tx) error {
		got, ok, err := k.GetTx(tx, alice)
		if !ok || !reflect.DeepEqual(got, value) {
			z.t.Errorf("%s reads as %v, %v", text, got, ok)
		}
		return errors.Join(err, k.SetTx(tx, bob, got))
	}))
	z.want(bob, key, text)
	for _, text := range bad {
		z.set(alice, key, text)
		_, ok, err := k.Get(ctx, z.Store, alice)
		is(z.t, err, databucket.ErrInvalidValue, key)
		testkit.Equal(z.t, "ok", ok, false)
	}
}

func TestTypedKeys(t *testing.T) {
	t.Parallel()
	type level uint8
	type bag struct{ Items []string }
	z := newZone(t)
	stores(z, `say "hi"`, `say "hi"`)
	stores(z, int64(math.MinInt64), "-9223372036854775808", "", "1.5", "12 gold", "9223372036854775808")
	stores(z, level(60), "60", "256", "-1")
	stores(z, 1e21, "1000000000000000000000", "NaN", "Inf", "")
	stores(z, float32(7.1), "7.1")
	stores(z, true, "1", "yes", "", "2")
	stores(z, false, "0")
	stores(z, bag{[]string{"<sword>"}}, `{"Items":["<sword>"]}`, "", "null", "[1]", "{} {}")

	const flag databucket.Key[bool] = "flag"
	_, ok, err := flag.Get(t.Context(), z.Store, alice)
	testkit.Equal(t, "absent", ok || err != nil, false)
	z.set(alice, "flag", "true")
	set, _, err := flag.Get(t.Context(), z.Store, alice)
	testkit.Equal(t, "true", set && err == nil, true)
	is(t, databucket.Key[float64]("k").Set(t.Context(), z.Store, alice, math.NaN()), databucket.ErrInvalidValue)
}

func TestNewComparesKeysAsItsTableDoes(t *testing.T) {
	t.Parallel()
	z := openZone(t, collated(t, "utf8mb4_bin"))
	z.set(alice, "Flag", "1")
	var err error
	z.Store, err = databucket.New(z.sql.DB)
	must(t, err)
	defer z.Close()
	z.load(alice)
	z.want(alice, "flag", none)
	z.want(alice, "Flag", "1")
}

type profile struct {
	Level, Deaths int
	Title         string
	Hardcore      bool
	Seen          time.Time
	Bank          struct{ Gold int64 }
}

func TestATypedParentReadsWhatWasWrittenAtItsPaths(t *testing.T) {
	t.Parallel()
	z, ctx, seen := newZone(t), t.Context(), time.Unix(testkit.Epoch, 0).UTC()
	const key databucket.Key[profile] = "profile"
	want := profile{Level: 12, Deaths: 2, Title: "7", Hardcore: true, Seen: seen}
	want.Bank.Gold = 5
	for _, start := range []string{none, "", "null", `{"Bank":null}`, `{"Level":1,"Deaths":0,"Title":"x","Hardcore":false}`} {
		must(t, errOf(z.Delete(ctx, alice, "profile")))
		if start != none {
			z.set(alice, "profile", start)
		}
		z.incr(alice, "profile.Deaths", 2, 2)
		z.incr(alice, "profile.Bank.Gold", 5, 5)
		must(t, errors.Join(
			databucket.Key[int]("profile.Level").Set(ctx, z.Store, alice, 12),
			databucket.Key[string]("profile.Title").Set(ctx, z.Store, alice, "7"),
			databucket.Key[bool]("profile.Hardcore").Set(ctx, z.Store, alice, true),
			databucket.Key[time.Time]("profile.Seen").Set(ctx, z.Store, alice, seen)))
		got, _, err := key.Get(ctx, z.Store, alice)
		must(t, err)
		testkit.Equal(t, "from "+start, got, want)
	}
	z.set(alice, "profile.Level", "high")
	is(t, errOf2(key.Get(ctx, z.Store, alice)), databucket.ErrInvalidValue)
}

func TestUpdate(t *testing.T) {
	t.Parallel()
	z, ctx := newZone(t), t.Context()
	type older struct{ Level int }
	const key databucket.Key[older] = "profile"
	levelUp := func(p *older) error { p.Level++; return nil }
	must(t, key.Update(ctx, z.Store, bob, levelUp))
	z.want(bob, "profile", `{"Level":1}`)

	z.set(alice, "profile", `{"Level":0,"Pet":{"Age":1.50}}`, databucket.TTL(time.Hour))
	z.together(4, func(_ int, s *databucket.Store) (err error) {
		for range 10 {
			err = errors.Join(err, key.Update(ctx, s, alice, levelUp))
		}
		return err
	})
	const after = `{"Level":40,"Pet":{"Age":1.50}}`
	z.want(alice, "profile", after, databucket.Fresh())
	z.expires(alice, "profile", 3600)

	testkit.Equal(t, "its own error", key.Update(ctx, z.Store, alice, func(p *older) error { p.Level = 0; return errBroken }), errBroken)
	testkit.Fails(t, key.Update(ctx, z.Store, alice, nil), "nil")
	is(t, databucket.Key[int]("profile").Update(ctx, z.Store, alice, func(*int) error { return nil }), databucket.ErrInvalidValue)
	z.want(alice, "profile", after)

	must(t, databucket.Key[float64]("profile.Pet.Age").Update(ctx, z.Store, alice, func(age *float64) error { *age *= 2; return nil }))
	must(t, key.Update(ctx, z.Store, alice, levelUp, databucket.TTL(time.Minute)))
	z.want(alice, "profile", `{"Level":41,"Pet":{"Age":3}}`)
	z.expires(alice, "profile", 60)
}

// A class is a number that JSON spells as a name.
type class int

func (c class) MarshalText() ([]byte, error) { return fmt.Append(nil, "class", int(c)), nil }

func (c *class) UnmarshalText(text []byte) error {
	return errOf(fmt.Sscanf(string(text), "class%d", (*int)(c)))
}

// agreesWithParent writes a member in each way, and reads it in each way.
func agreesWithParent[T any](z zone, value T) {
	z.t.Helper()
	type parent struct{ M T }
	ctx, whole, member := z.t.Context(), databucket.Key[parent]("p"), databucket.Key[T]("p.M")
	want, err := json.Marshal(value)
	must(z.t, err)
	for _, before := range []parent{{}, {value}} {
		for i, write := range []func() error{
			func() error { return whole.Set(ctx, z.Store, alice, parent{value}) },
			func() error {
				return errors.Join(errOf(z.Delete(ctx, alice, "p")), member.Set(ctx, z.Store, alice, value))
			},
			func() error { return member.Set(ctx, z.Store, alice, value) },
			func() error { return member.Update(ctx, z.Store, alice, func(m *T) error { *m = value; return nil }) },
			func() error {
				return whole.Update(ctx, z.Store, alice, func(p *parent) error { p.M = value; return nil })
			},
		} {
			must(z.t, whole.Set(ctx, z.Store, alice, before))
			err := write()
			if i == 2 && errors.Is(err, databucket.ErrPathConflict) {
				object, _, _ := z.Get(ctx, alice, "p.M") // which a Set never destroys
				testkit.Equal(z.t, "an object or a list", strings.ContainsAny(object[:1], "{["), true)
				continue
			}
			must(z.t, err)
			p, _, wholeErr := whole.Get(ctx, z.Store, alice)
			m, _, memberErr := member.Get(ctx, z.Store, alice)
			got, err := json.Marshal([]T{p.M, m})
			must(z.t, errors.Join(wholeErr, memberErr, err))
			testkit.Equal(z.t, fmt.Sprintf("%T after write %d", value, i), string(got), fmt.Sprintf("[%s,%[1]s]", want))
		}
	}
}

func TestEveryKindOfMemberAgreesWithItsParent(t *testing.T) {
	t.Parallel()
	z := newZone(t)
	z.load(alice)
	agreesWithParent(z, 7)
	agreesWithParent(z, "7")
	agreesWithParent(z, true)
	agreesWithParent(z, 1.5)
	agreesWithParent(z, class(3))
	agreesWithParent(z, new("bob"))
	agreesWithParent(z, new(7))
	agreesWithParent(z, (*string)(nil))
	agreesWithParent(z, (*profile)(nil))
	agreesWithParent(z, profile{Level: 3})
	agreesWithParent(z, []int{1, 9})
	agreesWithParent(z, []byte("raw"))
	agreesWithParent(z, map[string]int{"a": 1})
	agreesWithParent(z, time.Unix(testkit.Epoch, 0).UTC())

	z.set(alice, "p", `{"M":null}`)
	z.incr(alice, "p.M", 1, 1)
	for _, text := range []string{"null", `"quoted"`, "123"} {
		nick := databucket.Key[*string]("q.Nick")
		must(t, nick.Set(t.Context(), z.Store, alice, &text))
		back, _, err := nick.Get(t.Context(), z.Store, alice)
		testkit.Equal(t, "read back", fmt.Sprintf("%s %v", *back, err), text+" <nil>")
	}
	must(t, databucket.Key[profile]("q.Nick").Set(t.Context(), z.Store, alice, profile{}))
	z.set(alice, "q.Nick", "a plain write replaces it")
	list := databucket.Key[[]int]("list")
	must(t, list.Set(t.Context(), z.Store, alice, []int{1}))
	must(t, list.Update(t.Context(), z.Store, alice, func(l *[]int) error { *l = append(*l, 9); return nil }))
	z.want(alice, "list", "[1,9]")
}

// A letter whose first weight is above all of ASCII's is neither ignored, nor equal to any of that.
func TestForeignLettersEqualNoASCIIKey(t *testing.T) {
	t.Parallel()
	var ranges []string
	for _, r := range core.ForeignLetters.R16 {
		ranges = append(ranges, fmt.Sprintf("n BETWEEN %d AND %d", r.Lo, r.Hi))
	}
	for _, collation := range append([]string{"utf8mb3_unicode_ci", "utf8mb4_unicode_520_ci"}, collations...) {
		if strings.HasPrefix(collation, "latin1") { // which has none of them
			continue
		}
		db := testkit.Connect(t, collated(t, collation))
		name := db.Text("SELECT collation_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'data_buckets' AND column_name = 'key'")
		charset, _, _ := strings.Cut(name, "_")
		weights := "(SELECT n, LEFT(WEIGHT_STRING(CONVERT(CHAR(n USING ucs2) USING " + charset + ") COLLATE " + name + "), 2) AS weight FROM "
		highest := db.Text("SELECT HEX(MAX(weight)) FROM " + weights + testkit.Numbers(3) + " WHERE n BETWEEN 32 AND 126) AS ascii")
		testkit.Equal(t, name, db.Text("SELECT COUNT(*) > 30000, SUM(weight <= UNHEX(?)) FROM "+weights+testkit.Numbers(5)+" WHERE "+strings.Join(ranges, " OR ")+") AS letters", highest), "1|0")
	}
}

func TestAQueuedKeyInAnotherScriptLeavesATickItsAnswers(t *testing.T) {
	t.Parallel()
	z := newZone(t, unhurried)
	z.set(alice, "quest_a", "1")
	s := z.enter(alice)
	for range 2 {
		must(t, errors.Join(s.Incr("龍", 1), s.Incr("убийства_1", 1)))
		wantIn(t, s, "quest_a", "1")
		wantIn(t, s, "absent", none)
		log, err := s.List("quest_")
		testkit.Equal(t, "List", fmt.Sprint(len(log), err), "1 <nil>")
		is(t, errOf(s.List("")), databucket.ErrNotCached)
		must(t, s.Flush(t.Context()))
	}
}
