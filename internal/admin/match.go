package admin

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Match says how sure it is that a global key is a player's. A number in a key
// may also be an instance's id or a quest's stage, and a name may also be a word.
type Match uint8

// The matches, each surer than the last.
const (
	NoMatch  Match = iota
	Possible       // it has the id or a name somewhere: it is shown, and changed only if it is chosen
	Likely         // it begins with the id or a name: it is changed, but erased only if it is chosen
	Certain        // it matches the operator's patterns, or has been chosen
)

// These are the ways in which real quests put a character into a global key.
// 0-42-0-name is how EQEmu's manual converts a quest global.
var (
	likelyPatterns   = []string{"{id}-*", "{id}_*", "0-{id}-0-*", "{name}-*", "{name}_*"}
	possiblePatterns = []string{
		"{name}-*", "{name}_*", "{name}", "*-{id}", "*_{id}", "*-{name}", "*_{name}",
		"*-{id}-*", "*-{id}_*", "*_{id}-*", "*_{id}_*", "*-{name}-*", "*-{name}_*", "*_{name}-*", "*_{name}_*",
	}
)

// A keyRule is a pattern, for one player and one of its names.
type keyRule struct {
	pattern  string // as in {id}-*
	wildcard string // as in 42-*
	matcher  *regexp.Regexp
	match    Match // NoMatch: it only says that a key may be chosen
}

// A playerName is one that a player has, or had.
type playerName struct {
	text   string
	shared bool // it may mean another character too, so it is never more than a possible match
}

var placeholder = regexp.MustCompile(`\{\w*\}`)

func checkPatterns(patterns []string) error {
	for _, pattern := range patterns {
		names := placeholder.FindAllString(pattern, -1)
		if len(names) == 0 {
			return fmt.Errorf("the pattern %q has neither {id} nor {name}, so it would match other players' keys", pattern)
		}
		for _, name := range names {
			if name != "{id}" && name != "{name}" {
				return fmt.Errorf("the pattern %q has %s; want {id} or {name}", pattern, name)
			}
		}
	}
	return nil
}

func (p *Player) setRules(operators []string, names []playerName) error {
	add := func(patterns []string, match Match, ignoreCase bool) {
		for _, pattern := range patterns {
			pattern, each := strings.TrimSpace(pattern), names
			if !strings.Contains(pattern, "{name}") {
				each = []playerName{{}}
			}
			for _, name := range each {
				rule := newKeyRule(pattern, p.Client.ID(), name.text, ignoreCase, true)
				if rule.match = match; name.shared && !strings.Contains(pattern, "{id}") {
					rule.match = min(match, Possible)
				}
				p.rules = append(p.rules, rule)
				if loose := newKeyRule(pattern, p.Client.ID(), name.text, ignoreCase, false); loose.matcher.String() != rule.matcher.String() {
					loose.match = min(match, Possible)
					p.rules = append(p.rules, loose)
				}
			}
		}
	}
	likely, possible := Likely, Possible
	if len(operators) > 0 {
		likely, possible = NoMatch, NoMatch
	}
	add(operators, Certain, p.fold("A") == "a")
	add(likelyPatterns, likely, false)
	add(possiblePatterns, possible, true)
	slices.SortStableFunc(p.rules, func(a, b keyRule) int { return cmp.Compare(b.match, a.match) })
	if len(names) > 0 || !slices.ContainsFunc(operators, func(pattern string) bool { return strings.Contains(pattern, "{name}") }) {
		return nil
	}
	if p.rules[0].match == NoMatch {
		return fmt.Errorf("each pattern needs a name, and character_data has none for %s; give its former name", p.Client)
	}
	p.Doubts = append(p.Doubts, fmt.Sprintf("character_data has no name for %s, so the keys that have its name are not included; give its former name", p.Client))
	return nil
}

// newKeyRule with wholeName takes no key in which the name is a part of a longer word.
func newKeyRule(pattern string, id uint64, name string, ignoreCase, wholeName bool) keyRule {
	fill := strings.NewReplacer("{id}", strconv.FormatUint(id, 10), "{name}", name).Replace
	pieces := strings.Split(pattern, "*")
	expression := "(?s)^"
	if ignoreCase {
		expression = "(?si)^"
	}
	for i, piece := range pieces {
		if i > 0 {
			expression += wildcardBetween(pieces[i-1], piece, wholeName)
		}
		expression += regexp.QuoteMeta(asUTF8(fill(piece)))
	}
	return keyRule{pattern: pattern, wildcard: fill(pattern), matcher: regexp.MustCompile(expression + "$")}
}

// wildcardBetween returns the group for a * between two pieces of a pattern. Beside the id it gives
// no digit, or {id}* would make 420's keys 42's. Likewise {name}* would make Tavish's keys Tav's.
func wildcardBetween(left, right string, wholeName bool) string {
	beside := func(has func(piece, mark string) bool, piece string) string {
		switch {
		case has(piece, "{id}"):
			return `\d`
		case has(piece, "{name}") && wholeName:
			return `\pL`
		}
		return ""
	}
	switch first, last := beside(strings.HasSuffix, left), beside(strings.HasPrefix, right); {
	case first != "" && last != "":
		return "([^" + first + last + "]|[^" + first + "].*[^" + last + "])"
	case first != "":
		return "(|[^" + first + "].*)"
	case last != "":
		return "(|.*[^" + last + "])"
	}
	return "(.*)"
}

// asUTF8 takes text that is not UTF-8 for Latin-1, as a DSN's charset can make it. A regexp needs UTF-8.
func asUTF8(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	runes := make([]rune, len(text))
	for i := range len(text) {
		runes[i] = rune(text[i])
	}
	return string(runes)
}

// ruleFor returns the surest rule that a key meets, or nil.
func (p *Player) ruleFor(key string) *keyRule {
	key = asUTF8(key)
	if i := slices.IndexFunc(p.rules, func(r keyRule) bool { return r.matcher.MatchString(key) }); i >= 0 {
		return &p.rules[i]
	}
	return nil
}

func (p *Player) globalKey(key string) GlobalKey {
	switch rule := p.ruleFor(key); {
	case rule == nil:
		return GlobalKey{Key: key}
	case slices.ContainsFunc(p.chosen, func(chosen string) bool { return p.fold(chosen) == p.fold(key) }):
		return GlobalKey{key, Certain, rule.pattern}
	default:
		return GlobalKey{key, rule.match, rule.pattern}
	}
}

// Match says how sure it is that a global key is the player's.
func (p *Player) Match(key string) Match { return p.globalKey(key).Match }

// wildcards returns the patterns of the rules that are at least so sure, with
// the id and the names filled in. In SQL they match more than the rules do.
func (p *Player) wildcards(least Match) (patterns []string) {
	for _, rule := range p.rules {
		if rule.match >= least && !slices.Contains(patterns, rule.wildcard) {
			patterns = append(patterns, rule.wildcard)
		}
	}
	return patterns
}

// Rekey gives one of the player's global keys the id or the name of another.
func (p *Player) Rekey(key string, to *Player) (string, error) {
	rule := p.ruleFor(key)
	switch {
	case rule == nil:
		return "", fmt.Errorf("the global key %q has neither the id nor the name of %s", key, p.Client)
	case to.Name == "" && strings.Contains(rule.pattern, "{name}"):
		return "", fmt.Errorf("the global key %q has a name, and character_data has none for %s", key, to.Client)
	case !utf8.ValidString(key + to.Name):
		return "", fmt.Errorf("the global key %q, or the new name, is not UTF-8 over this connection; leave charset out of the DSN", key)
	}
	fill := strings.NewReplacer("{id}", strconv.FormatUint(to.Client.ID(), 10), "{name}", to.Name).Replace
	between := slices.Concat(rule.matcher.FindStringSubmatch(key)[1:], []string{""})
	var rekeyed string
	for i, piece := range strings.Split(rule.pattern, "*") {
		rekeyed += fill(piece) + between[i]
	}
	return rekeyed, nil
}
