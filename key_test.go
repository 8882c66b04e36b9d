package databucket_test

import (
	"strings"
	"testing"

	"github.com/databucket/databucket"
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
