package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/bucketfile"
)

// fileOwners is what an importer has learnt of whose a file's buckets are.
type fileOwners struct {
	scopes memo[string, databucket.Scope]
	typed  memo[string, bool] // the scopes that can mean only one owner
	namer  *Namer

	first      databucket.Scope // the first owner that is chosen
	client     NamedOwner       // the first client, with its name in the file
	manyOwners bool             // it has more than one player's buckets could be
	passed     []string         // the global keys that a player's import leaves
	held       []heldStep       // until it is known whose they are
}

type heldStep struct {
	line int
	step
}

// mostOfAPlayer bounds the lines that wait in memory.
const mostOfAPlayer = 100_000

func (a *Admin) newFileOwners() fileOwners {
	return fileOwners{scopes: memo[string, databucket.Scope]{}, typed: memo[string, bool]{}, namer: a.NewNamer()}
}

// scopeOf finds a row's owner. A name with no kind is a character's.
func (m *importer) scopeOf(ctx context.Context, row bucketfile.Row) (databucket.Scope, error) {
	text := cmp.Or(row.Scope, row.Name)
	if row.Scope == "" && !strings.Contains(text, ":") {
		text = "client:" + text
	}
	// A sheet's row may have been typed, unless its check or its name shows whose it is.
	if m.options.CSV && (row.Was == nil || !row.Was.Checked) && (row.Scope == "" || row.Name == "") {
		if _, err := m.typed.get(text, func() (bool, error) { return true, m.admin.CheckTyped(ctx, text) }); err != nil {
			return databucket.Scope{}, err
		}
	}
	return m.scopes.get(text, func() (databucket.Scope, error) { return m.admin.ResolveOne(ctx, text) })
}

// checkName refuses a row whose id and name are not one owner's. The file may be from
// a server with other ids, or somebody has copied a row and changed only its name.
func (m *importer) checkName(ctx context.Context, row bucketfile.Row, scope databucket.Scope) error {
	const remedy = "to store a file under other ids, give --as; otherwise correct or remove the name"
	global := scope == databucket.Global()
	if row.Scope == "" || row.Name == "" || row.KeepValue && row.KeepExpiry || !global && !slices.Contains(namedKinds, scope.Kind()) {
		return nil
	}
	actual, err := m.namer.Name(ctx, scope)
	switch {
	case err != nil || strings.EqualFold(livingName(actual), livingName(row.Name)):
		return err
	case actual != "":
		return fmt.Errorf("%s is named %q here, not %.70q; %s", scope, actual, row.Name, remedy)
	}
	kind := scope.Kind()
	if global {
		kind = databucket.KindClient
	}
	namesakes, known, err := m.admin.named(ctx, kind, livingName(row.Name), true)
	switch {
	case err != nil || !known:
		return err
	case global && !slices.ContainsFunc(namesakes, func(o owner) bool { return hasNumber(row.Key, o.ID) }):
		return fmt.Errorf("the global key %q does not have the id of a character named %.70q here; %s", row.Key, row.Name, remedy)
	case !global && len(namesakes) > 0:
		return fmt.Errorf("%.70q is %s:%d here, not %s; %s", row.Name, kind, namesakes[0].ID, scope, remedy)
	}
	return nil
}

var digits = regexp.MustCompile(`\d+`)

func hasNumber(key string, n uint64) bool {
	return slices.Contains(digits.FindAllString(key, -1), fmt.Sprint(n))
}

// NameFor returns the name that an export gives a global key with the player's id in it,
// so that a server on which another character has that id can refuse it.
func (p *Player) NameFor(key string) string {
	if hasNumber(key, p.Client.ID()) {
		return p.Name
	}
	return ""
}

func (f *fileOwners) noteOwner(s step, name string) {
	f.first = cmp.Or(f.first, s.Scope.Scope)
	switch s.Scope.Kind() {
	case databucket.KindClient:
		f.client = cmp.Or(f.client, NamedOwner{Scope: s.Scope.Scope, Name: name})
		f.manyOwners = f.manyOwners || f.client.Scope != s.Scope.Scope
	case databucket.KindNPC, databucket.KindZone:
		f.manyOwners = true
	default:
	}
}

func (f *fileOwners) passOver(t Target, s step) {
	if t.Player != nil && s.Scope.Scope == databucket.Global() && t.Player.Match(s.Key) != NoMatch {
		f.passed = append(f.passed, s.Key)
	}
}

// holdBack keeps a player's line until the end of the file, since its global keys may come before its client.
func (f *fileOwners) holdBack(line int, s step) error {
	if f.held = append(f.held, heldStep{line, s}); f.manyOwners || len(f.held) > mostOfAPlayer {
		return errors.New("--as needs one player's buckets, and the file has more; choose with --scope")
	}
	return nil
}

// filesPlayer returns the player that a file's only client is, by the id and the name that it has there.
func (m *importer) filesPlayer(ctx context.Context) (*Player, error) {
	if p := m.options.Only.Player; p != nil {
		return p, nil
	}
	if m.client.Scope == (databucket.Scope{}) {
		return nil, errors.New("no line of the file is a client's, so nothing says whose its global keys are")
	}
	name, err := m.client.Name, error(nil)
	if name == "" {
		name, err = m.namer.Name(ctx, m.client.Scope)
	}
	p := &Player{Client: m.client.Scope, Name: livingName(name), fold: m.admin.fold}
	var names []playerName
	if p.Name != "" {
		names = []playerName{{text: p.Name}}
	}
	return p, cmp.Or(err, p.setRules(m.admin.config.PlayerKeys, names))
}

// finishPlayer names the global keys that were passed over, and gives the lines that were held back to another player.
func (m *importer) finishPlayer(ctx context.Context) error {
	if m.options.Only.Player != nil {
		m.Unchosen = m.admin.classify(m.options.Only, m.passed)
	}
	if len(m.held) == 0 {
		return nil
	}
	from, err := m.filesPlayer(ctx)
	if err != nil {
		return err
	}
	to := m.options.As.Player
	var others []databucket.Scope
	for _, h := range m.held {
		switch h.Scope.Kind() {
		case databucket.KindClient:
			h.Scope.Scope = to.Client
		case databucket.KindGlobal:
			h.Key, err = from.Rekey(h.Key, to)
		default:
			others = append(others, h.Scope.Scope)
			continue
		}
		if err = cmp.Or(err, m.admin.checkStep(h.step)); err != nil {
			m.bad.Add(h.line, err)
		} else if err := m.accept(ctx, h.line, h.step); err != nil {
			return err
		}
		err = nil
	}
	if slices.SortFunc(others, compareScopes); len(others) > 0 {
		m.warn("%s not imported; give each its own --scope and --as", ListOwners(slices.Compact(others), "is", "are"))
	}
	return nil
}
