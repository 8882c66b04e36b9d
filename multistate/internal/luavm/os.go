package luavm

import (
	"strings"
	"time"

	"github.com/ncruces/go-strftime"
	lua "github.com/yuin/gopher-lua"
)

func (vm *VM) openOS() {
	vm.open(lua.OpenOs, functions{"date": vm.date, "time": vm.time, "difftime": func(L *lua.LState) int {
		return Return(L, integer(checkInt(L, 1)-optInt(L, 2, 0)))
	}}).RawSetString("exit", lua.LNil)
}

var greenwich = time.FixedZone("GMT", 0)

func (vm *VM) date(L *lua.LState) int {
	now := vm.Now()
	format, universal := strings.CutPrefix(optText(L, 1, "%c"), "!")
	t := time.Unix(int64(optInt(L, 2, int(now.Unix()))), 0).In(now.Location())
	if universal {
		t = t.In(greenwich)
	}
	if format != "*t" {
		return Return(L, lua.LString(strftime.Format(format, t)))
	}
	fields := L.CreateTable(0, 9)
	for i, n := range [...]int{t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute(), t.Second(), int(t.Weekday()) + 1, t.YearDay()} {
		fields.RawSetString([...]string{"year", "month", "day", "hour", "min", "sec", "wday", "yday"}[i], integer(n))
	}
	fields.RawSetString("isdst", lua.LBool(t.IsDST()))
	return Return(L, fields)
}

func (vm *VM) time(L *lua.LState) int {
	now := vm.Now()
	if L.Get(1) == lua.LNil {
		return Return(L, lua.LNumber(now.Unix()))
	}
	fields := checkTable(L, 1)
	field := func(name string, otherwise ...int) int {
		if n, ok := AsNumber(L.GetField(fields, name)); ok {
			return int(n)
		}
		if len(otherwise) == 0 {
			fail(L, "field '%s' missing in date table", name)
		}
		return otherwise[0]
	}
	day, month, year := field("day"), time.Month(field("month")), field("year")
	wall := time.Date(year, month, day, field("hour", 12), field("min", 0), field("sec", 0), 0, time.UTC)
	t := time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), wall.Minute(), wall.Second(), 0, now.Location())
	// isdst says which of the zone's offsets the fields are in.
	if summer := L.GetField(fields, "isdst"); summer != lua.LNil && lua.LVAsBool(summer) != t.IsDST() {
		_, offset := t.Zone()
		if t.IsDST() {
			offset -= 3600
		} else {
			offset += 3600
		}
		t = wall.Add(-time.Duration(offset) * time.Second)
	}
	return Return(L, lua.LNumber(t.Unix()))
}
