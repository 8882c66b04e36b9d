package admin

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/sqlconn"
)

// A Player is a client, its bots, and the global keys that seem to name it.
type Player struct {
	Client  databucket.Scope
	Name    string // empty without EQEmu's tables
	InGame  bool
	Deleted bool             // it can be undeleted
	Gone    bool             // character_data has no such id
	Account databucket.Scope // zero if it is not known
	Bots    []databucket.Scope
	// KeyPatterns match its global keys. Their only wildcard is *.
	KeyPatterns []string

	matcher *regexp.Regexp // KeyPatterns, for keys that are not in the table
}

// usualPlayerKeys are the ways in which real quests put a character into a global key.
var usualPlayerKeys = []string{"{id}-*", "{id}_*", "*-{id}", "*_{id}", "{name}-*", "{name}_*", "*-{name}", "*_{name}"}

var placeholderName = regexp.MustCompile(`\{\w*\}`)

func (a *Admin) player(ctx context.Context, client databucket.Scope, patterns []string) (*Player, error) {
	found, err := a.lookUp(ctx, client)
	if err != nil {
		return nil, err
	}
	p := &Player{Client: client}
	o, known := found[client]
	p.Gone = known && o == nil
	if o != nil {
		p.Name, p.InGame, p.Deleted = o.Name, o.InGame, o.Deleted
		if o.Parent != 0 {
			p.Account = databucket.Account(o.Parent)
		}
	}
	bots, err := directories[databucket.KindBot].owners(ctx, a.DB, "owner_id = ? ORDER BY bot_id", client.ID())
	if err != nil && !sqlconn.ServerError(err, sqlconn.NoTable, errNoColumn) {
		return nil, fmt.Errorf("reading bot_data: %w", err)
	}
	for _, bot := range bots {
		p.Bots = append(p.Bots, databucket.Bot(uint32(bot.ID)))
	}
	if err := p.setPatterns(patterns, a.fold("A") == "a"); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Player) setPatterns(patterns []string, ignoreCase bool) (err error) {
	chosen := len(patterns) > 0
	if !chosen {
		patterns = usualPlayerKeys
	}
	values := map[string]string{"{id}": strconv.FormatUint(p.Client.ID(), 10), "{name}": p.Name}
	var expressions []string
	for _, pattern := range patterns {
		pattern = strings.TrimSpace(pattern)
		names := placeholderName.FindAllString(pattern, -1)
		if len(names) == 0 {
			return fmt.Errorf("the pattern %q has neither {id} nor {name}, so it would match other players' keys", pattern)
		}
		usable := true
		for _, name := range names {
			value, ok := values[name]
			if !ok {
				return fmt.Errorf("the pattern %q has %s; want {id} or {name}", pattern, name)
			}
			usable = usable && value != "" && !strings.Contains(value, "*")
		}
		if !usable && chosen {
			return fmt.Errorf("the pattern %q needs a name, and character_data has none for %s", pattern, p.Client)
		}
		if usable {
			pattern = placeholderName.ReplaceAllStringFunc(pattern, func(name string) string { return values[name] })
			p.KeyPatterns = append(p.KeyPatterns, pattern)
			expressions = append(expressions, strings.ReplaceAll(regexp.QuoteMeta(asUTF8(pattern)), `\*`, ".*"))
		}
	}
	flags := "(?s)"
	if ignoreCase {
		flags = "(?si)"
	}
	p.matcher, err = regexp.Compile(flags + "^(?:" + strings.Join(expressions, "|") + ")$")
	return err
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

// keyCondition is KeyPatterns in SQL.
func (p *Player) keyCondition() (condition string, args []any) {
	var terms []string
	for _, pattern := range p.KeyPatterns {
		// Prefix escapes each piece, and ends it with the wildcard that stands for the next *.
		var like string
		for piece := range strings.SplitSeq(pattern, "*") {
			like += sqlconn.Prefix(piece)
		}
		terms, args = append(terms, "`key`"+sqlconn.HasPrefix), append(args, strings.TrimSuffix(like, "%"))
	}
	return "(" + strings.Join(terms, " OR ") + ")", args
}
