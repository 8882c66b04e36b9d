package sqlconn

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// A Concern is a risk in the server or the account that does not stop a store from opening.
type Concern struct {
	Topic           string // "version" or "read_only"
	Problem, Remedy string
}

// selectRelease asks through comments that only some releases run. The version
// text would not do: MariaDB can be started with any text, such as MySQL's.
const selectRelease = "SELECT 0 /*M!100500 + 1 */ /*!80000 + 1 */ AS supported, 1 /*M!101100 - 1 */ AS super_writes"

type release struct {
	Supported bool `db:"supported"`
	// SuperWrites says that SUPER overrides read_only, as it does before MariaDB 10.11.
	SuperWrites bool `db:"super_writes"`
}

// Concerns examines the server and the account. With an error it also returns
// what it had found until then.
func (c *Client) Concerns(ctx context.Context, server Server) ([]Concern, error) {
	releases, err := Select[release](ctx, c, selectRelease)
	if err != nil {
		return nil, err
	}
	if len(releases) != 1 {
		return nil, errors.New("the server did not say which release it is")
	}
	var concerns []Concern
	if !releases[0].Supported {
		concerns = append(concerns, Concern{
			Topic:   "version",
			Problem: "the server is version " + server.Version + ", older than MySQL 8.0 and MariaDB 10.5",
			Remedy:  "upgrade the server",
		})
	}
	// These lines can have a password's hash, so they must not get into a message.
	grants, err := Select[string](ctx, c, "SHOW GRANTS")
	if privilege := overridesReadOnly(grants, releases[0]); privilege != "" {
		concerns = append(concerns, Concern{
			Topic:   "read_only",
			Problem: "the account has " + privilege + " on *.*, so it can write through read_only, and after a switchover its writes would stay on the old primary",
			Remedy:  "use an account whose privileges are on this database only",
		})
	}
	return concerns, err
}

var globalGrant = regexp.MustCompile(`^GRANT ([A-Z0-9_, ]+) ON \*\.\* TO `)

// overridesReadOnly returns a privilege that does, or "". SHOW GRANTS includes
// those of the session's roles.
func overridesReadOnly(grants []string, r release) string {
	overriding := []string{"ALL PRIVILEGES", "READ_ONLY ADMIN", "CONNECTION_ADMIN"}
	if r.SuperWrites {
		overriding = append(overriding, "SUPER")
	}
	for _, grant := range grants {
		match := globalGrant.FindStringSubmatch(grant)
		if match == nil {
			continue
		}
		for privilege := range strings.SplitSeq(match[1], ",") {
			if privilege = strings.TrimSpace(privilege); slices.Contains(overriding, privilege) {
				return privilege
			}
		}
	}
	return ""
}
