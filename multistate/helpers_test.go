package multistate_test

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/buckettest"
	"github.com/databucket/databucket/internal/testkit"
	"github.com/databucket/databucket/multistate"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type gameMap struct {
	id, instance     uint32
	kind             multistate.MapKind
	zone             databucket.Scope
	npcs, transports []multistate.Object
}

func (m *gameMap) ID() uint32                      { return m.id }
func (m *gameMap) InstanceID() uint32              { return m.instance }
func (m *gameMap) Kind() multistate.MapKind        { return m.kind }
func (m *gameMap) Zone() databucket.Scope          { return m.zone }
func (m *gameMap) NPCs() []multistate.Object       { return m.npcs }
func (m *gameMap) Transports() []multistate.Object { return m.transports }

type player struct {
	id    uint64
	level int
	bots  []multistate.Object
}

func (p *player) ID() uint64                { return p.id }
func (p *player) AccountID() uint64         { return 900 + p.id }
func (p *player) Name() string              { return "Soandso" }
func (p *player) Level() int                { return p.level }
func (p *player) Bots() []multistate.Object { return p.bots }

type object struct{ id uint32 }

func (o *object) ID() uint32   { return o.id }
func (o *object) Name() string { return "thing" }

func objects(ids ...uint32) (list []multistate.Object) {
	for _, id := range ids {
		list = append(list, &object{id})
	}
	return list
}

type output struct {
	mu sync.Mutex
	bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.Buffer.Write(p)
}

func (o *output) WriteString(s string) (int, error) { return o.Write([]byte(s)) }

func (o *output) take() string {
	defer o.Reset()
	return strings.ReplaceAll(strings.TrimSuffix(o.String(), "\n"), "\t", " ")
}

// A world is an engine under test. Whatever it logs fails the test unless logged claims it.
type world struct {
	*multistate.Engine
	t        *testing.T
	ctx      context.Context
	db       testkit.DB
	clock    testkit.Clock
	files    fstest.MapFS
	out, log output
}

type scripts map[string]string

func (w *world) write(files scripts) {
	for name, source := range files {
		w.files[name] = &fstest.MapFile{Data: []byte(source)}
	}
}

func newWorld(t *testing.T, mode multistate.Mode, files scripts, changes ...func(*world, *multistate.Config)) *world {
	t.Helper()
	w := &world{t: t, ctx: context.WithoutCancel(t.Context()), db: testkit.Connect(t, buckettest.DSN(t)), files: fstest.MapFS{}}
	w.write(files)
	config := multistate.Config{
		Store: w.open(w.db.DSN), Scripts: w.files, Mode: mode, Budget: time.Hour, Clock: w.clock.Now,
		Print: &w.out, Logger: slog.New(slog.NewTextHandler(&w.log, nil)),
	}
	for _, change := range changes {
		change(w, &config)
	}
	var err error
	w.Engine, err = multistate.New(w.ctx, config)
	w.must(err)
	t.Cleanup(func() {
		w.must(w.Close(w.ctx))
		testkit.Equal(t, "log", w.log.take(), "")
	})
	return w
}

func (w *world) open(dsn string, opts ...databucket.Option) *databucket.Store {
	opts = append([]databucket.Option{databucket.WithLogger(nil)}, opts...)
	opts = append(opts, databucket.WithRefreshInterval(0), databucket.WithClock(w.clock.Now), databucket.WithTimeout(time.Minute))
	store, err := databucket.Open(w.ctx, dsn, opts...)
	w.must(err)
	w.t.Cleanup(func() { store.Close() })
	return store
}

func inBothModes(t *testing.T, test func(*testing.T, multistate.Mode)) {
	for name, mode := range map[string]multistate.Mode{"compatibility": multistate.Compatibility, "multistate": multistate.Multistate} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, mode)
		})
	}
}

func (w *world) must(err error) {
	w.t.Helper()
	testkit.Must(w.t, err)
}

func (w *world) create(m *gameMap) *gameMap {
	w.t.Helper()
	w.must(w.CreateMap(w.ctx, m))
	return m
}

func (w *world) login(p *player, m *gameMap) *player {
	w.t.Helper()
	w.must(w.Login(w.ctx, p, m))
	return p
}

func (w *world) tick(milliseconds ...time.Duration) {
	w.t.Helper()
	for _, diff := range milliseconds {
		w.must(w.Tick(w.ctx, diff*time.Millisecond))
	}
}

// printed checks the lines since the last check.
func (w *world) printed(lines ...string) {
	w.t.Helper()
	testkit.Equal(w.t, "output", w.out.take(), strings.Join(lines, "\n"))
}

// printedInAnyOrder is for maps that ran in parallel.
func (w *world) printedInAnyOrder(lines ...string) {
	w.t.Helper()
	sorted := func(lines []string) string { return strings.Join(slices.Sorted(slices.Values(lines)), "\n") }
	testkit.Equal(w.t, "output", sorted(strings.Split(w.out.take(), "\n")), sorted(lines))
}

func (w *world) logged(texts ...string) {
	w.t.Helper()
	testkit.Contains(w.t, w.log.take(), texts...)
}

// try runs Lua in a map's state, or with nil in the world's.
func (w *world) try(m multistate.Map, source string) error {
	return w.Call(w.ctx, m, func(L *lua.LState) {
		L.Push(L.GetGlobal("assert"))
		L.Push(L.GetGlobal("loadstring"))
		L.Push(lua.LString(source))
		L.Call(1, 2)
		L.Call(2, 1)
		L.Call(0, 0)
	})
}

// do checks what source prints.
func (w *world) do(m multistate.Map, source string, lines ...string) {
	w.t.Helper()
	w.must(w.try(m, source))
	w.printed(lines...)
}

// remember keeps the last map and player that a state has seen.
const remember = `RegisterServerEvent(17, function(_, m) map = m end)
	RegisterServerEvent(21, function(_, m, p) map, player = m, p end)
	RegisterPlayerEvent(3, function(_, p) player = p end)`
