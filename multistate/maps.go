package multistate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
)

// An address names a state, as scripts see it.
type address struct{ mapID, instanceID int64 }

var worldAddress = address{mapID: -1}

func addressOf(m Map) address { return address{int64(m.ID()), int64(m.InstanceID())} }

func (a address) String() string {
	switch {
	case a == worldAddress:
		return "world"
	case a.instanceID == 0:
		return fmt.Sprintf("map %d", a.mapID)
	}
	return fmt.Sprintf("map %d:%d", a.mapID, a.instanceID)
}

// An area is what the engine keeps for a Map.
type area struct {
	Map
	address address
	kind    MapKind
	zone    databucket.Scope
	state   *state // in Compatibility mode, the world's
	players []*player
	data    data
	gone    bool

	id, instanceID lua.LValue // boxed once, because boxing allocates
}

func (a *area) hasZone() bool { return a.zone != databucket.Scope{} }

func (e *Engine) area(m Map) (*area, error) {
	if m == nil {
		return nil, errors.New("the map is nil")
	}
	if a := e.byID[addressOf(m)]; a != nil {
		return a, nil
	}
	return nil, fmt.Errorf("%s has not been created", addressOf(m))
}

// CreateMap loads the buckets of a map's or instance's zone, and in
// Multistate mode starts its state. After an error there is no such map.
func (e *Engine) CreateMap(ctx context.Context, m Map) error {
	return e.do("create map", func() error {
		if m == nil {
			return errors.New("the map is nil")
		}
		a := &area{Map: m, address: addressOf(m), kind: m.Kind(), zone: m.Zone(), state: e.world, id: lua.LNumber(m.ID()), instanceID: lua.LNumber(m.InstanceID())}
		if err := e.checkNew(a); err != nil {
			return fmt.Errorf("%s: %w", a.address, err)
		}
		if a.hasZone() {
			if err := e.store.Load(ctx, a.zone); err != nil {
				return fmt.Errorf("%s: %w", a.address, err)
			}
		}
		e.areas, e.byID[a.address] = append(e.areas, a), a
		if e.config.Mode == Multistate {
			a.state = newState(e, a)
			a.state.open(ctx)
		}
		a.state.fire(ctx, inMap(a), onCreate, a.state.mapHandle(a).value)
		return nil
	})
}

func (e *Engine) checkNew(a *area) error {
	switch {
	case e.byID[a.address] != nil:
		return errors.New("it exists already")
	case !a.hasZone():
		return nil
	case a.zone.Kind() != databucket.KindZone:
		return fmt.Errorf("%w: %s is no zone", databucket.ErrInvalidScope, a.zone)
	}
	for _, other := range e.areas {
		if other.zone == a.zone { // the end of one would unload the other's
			return fmt.Errorf("%w: %s is the zone of %s already", databucket.ErrInvalidScope, a.zone, other.address)
		}
	}
	return nil
}

// DestroyMap ends a map that has no players. Its zone's buckets stay in the
// table: see [databucket.Store.DeleteInstance]. The map ends even if the error
// says that its zone's queued writes are still waiting.
func (e *Engine) DestroyMap(ctx context.Context, m Map) error {
	return e.do("destroy map", func() error {
		a, err := e.area(m)
		if err != nil {
			return err
		}
		if len(a.players) > 0 {
			return fmt.Errorf("%s still has players; move them or log them out", a.address)
		}
		if e.destroy(ctx, a); !a.hasZone() {
			return nil
		}
		defer e.store.Unload(a.zone)
		return e.backlog.await(context.WithoutCancel(ctx), owners.ID(a.zone))
	})
}

func (e *Engine) destroy(ctx context.Context, a *area) {
	a.state.fire(ctx, inMap(a), onDestroy, a.state.mapHandle(a).value)
	if a.state != e.world {
		a.state.close(ctx)
		e.mail = append(e.mail, a.state.outbox...)
	}
	e.world.endTimersOf(a)
	for _, w := range e.world.watchers {
		if w.at == inMap(a) {
			e.world.cancelWatcher(w)
		}
	}
	a.gone = true
	delete(e.world.maps, a)
	for _, other := range e.areas {
		delete(other.state.maps, a)
	}
	delete(e.byID, a.address)
	e.areas = slices.DeleteFunc(e.areas, func(other *area) bool { return other == a })
}
