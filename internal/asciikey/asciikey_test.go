package asciikey

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestHashAgreesWithTheRule(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for n := range 103 {
		for range 600 {
			key := make([]byte, n)
			for i := range key {
				key[i] = byte(0x20 + random.IntN(95))
			}
			if n > 0 {
				key[random.IntN(n)] = byte(random.IntN(256))
			}
			want := n > 0 && key[n-1] != ' '
			for _, b := range key {
				want = want && b >= 0x20 && b <= 0x7E
			}
			hash, ascii, dotted := Hash(string(key))
			upper, _, _ := Hash(strings.ToUpper(string(key)))
			if hasDot := strings.Contains(string(key), "."); ascii != want || hasDot && !dotted || ascii && (hash != upper || dotted != hasDot) {
				t.Fatalf("Hash(%q) = %x, %v; in upper case %x", key, hash, ascii, upper)
			}
		}
	}
}

func TestEqualFoldAgreesWithTheLibrary(t *testing.T) {
	for _, n := range []int{1, 8, 9, 16, 21} {
		for at := range n {
			for pair := range 95 * 95 {
				a, b := []byte(strings.Repeat("k", n)), []byte(strings.Repeat("K", n))
				a[at], b[at] = byte(0x20+pair/95), byte(0x20+pair%95)
				if EqualFold(string(a), string(b)) != strings.EqualFold(string(a), string(b)) {
					t.Fatalf("EqualFold(%q, %q) is wrong", a, b)
				}
			}
		}
	}
}
