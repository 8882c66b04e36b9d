package core

import "testing"

func TestWhatAnOutlineRulesOut(t *testing.T) {
	for _, c := range []struct {
		match            Match
		outlined, key    string
		fits, startsWith bool
	}{
		{Folded, "met_José", "MET_JOSE", true, true},
		{Folded, "met_José", "gold", false, false},
		{Folded, "ｇｏｌｄ", "gold", true, true},
		{Folded, "убийства", "gold", false, false},
		{Folded, "met_王", "met_", false, true},
		{Folded, "met_王", "met_a", false, false},
		{Folded, "é王", "e", false, true},
		{FoldedBytes, "ъ", "ns", true, true}, // its bytes are Ñ and Š
	} {
		o := c.match.OutlineOf(c.outlined)
		if o.Fits(c.key) != c.fits || o.MayStartWith(c.key) != c.startsWith {
			t.Errorf("%q and %q: Fits is %v, and MayStartWith %v", c.outlined, c.key, o.Fits(c.key), o.MayStartWith(c.key))
		}
	}
}
