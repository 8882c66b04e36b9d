package web

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/staff"
)

// keyPrefix and a key in hexadecimal are the name of its checkbox. So a tick
// follows its key after Back, and a browser alters no byte of the key.
const keyPrefix = "key-"

// keyChoices are the global keys that a change of a player takes only if an admin ticks them.
type keyChoices struct {
	Keys []keyChoice
	More int64
}

type keyChoice struct {
	Key, Field     string
	Likely, Ticked bool
}

// keyChoices offers those that are less sure than the change needs, the likeliest first.
func (v *visit) keyChoices(s subject, needed admin.Match) (choices keyChoices, err error) {
	if s.Player == nil || v.member.Role < staff.Admin {
		return choices, nil
	}
	keys, err := v.Admin.GlobalKeys(v.ctx, s.Target)
	keys = slices.DeleteFunc(keys, func(k admin.GlobalKey) bool { return k.Match >= needed })
	slices.SortStableFunc(keys, func(a, b admin.GlobalKey) int { return cmp.Compare(b.Match, a.Match) })
	for _, k := range keys[:min(len(keys), maxTicks)] {
		field := keyPrefix + hex.EncodeToString([]byte(k.Key))
		choices.Keys = append(choices.Keys, keyChoice{clip(k.Key, shownBytes), field, k.Match == admin.Likely, v.form.Has(field)})
	}
	choices.More = int64(len(keys) - len(choices.Keys))
	return choices, err
}

func (v *visit) tickedKeys() (keys []string) {
	for field := range v.form {
		text, isTick := strings.CutPrefix(field, keyPrefix)
		if key, err := hex.DecodeString(text); isTick && err == nil && len(keys) < maxTicks {
			keys = append(keys, string(key))
		}
	}
	return keys
}
