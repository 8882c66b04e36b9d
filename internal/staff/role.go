package staff

import (
	"fmt"
	"slices"
	"strings"
)

// A Role says what a member may do. Each includes the ones before it.
type Role uint8

// The roles. The zero Role is someone who has not signed in.
const (
	Stranger Role = iota
	Viewer        // reads
	Repairer      // changes one player
	Admin         // changes many, and globals, and may erase
)

var roleNames = []string{"stranger", "viewer", "repairer", "admin"}

func (r Role) String() string { return roleNames[r] }

// ParseRole reads the role of a member, in any letter case.
func ParseRole(text string) (Role, error) {
	i := slices.Index(roleNames, strings.ToLower(strings.TrimSpace(text)))
	if i < int(Viewer) {
		return Stranger, fmt.Errorf("%q is no role; want viewer, repairer or admin", text)
	}
	return Role(i), nil
}
