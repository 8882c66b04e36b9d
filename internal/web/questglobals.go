package web

import "strings"

// questGlobals are a character's rows in EQEmu's older table, which the page only reads.
type questGlobals struct {
	Rows []questGlobal
	More int64
}

type questGlobal struct {
	Name, Value string
	NPC, Zone   int64
	Expires     *moment
	Expired     bool
}

func (q questGlobals) Count() int64 { return int64(len(q.Rows)) + q.More }

// questGlobals has none if the subject is no player, or the table cannot be read.
func (v *visit) questGlobals(s subject, prefix string) (shown questGlobals, err error) {
	if s.Player == nil {
		return shown, nil
	}
	rows, _, err := v.Admin.QuestGlobals(v.ctx, s.Player.Client)
	for _, r := range rows {
		switch {
		case !strings.HasPrefix(strings.ToLower(r.Name), strings.ToLower(prefix)):
		case len(shown.Rows) == spanRows:
			shown.More++
		default:
			g := questGlobal{Name: clip(r.Name, shownBytes), Value: clip(r.Value, shownBytes), NPC: r.NPC, Zone: r.Zone}
			if !r.Expires.IsZero() {
				g.Expires, g.Expired = new(v.moment(r.Expires)), r.Expires.Before(v.now)
			}
			shown.Rows = append(shown.Rows, g)
		}
	}
	return shown, err
}
