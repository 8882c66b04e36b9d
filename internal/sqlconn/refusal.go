package sqlconn

import (
	"errors"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// The errors about data that have no SQLSTATE of their own.
const (
	errNoDefault        = 1364
	errSignal           = 1644
	errMySQLCheck       = 3819
	errFirstMariaDBJSON = 4035
	errLastMariaDBJSON  = 4046
)

// refusalClasses are the SQLSTATE classes for cut text, no data, bad data, a
// constraint, and a trigger's own signal, which can have any error number.
var refusalClasses = []string{"01", "02", "22", "23", "45"}

// RefusesData reports that the server has refused a statement for the values in
// it, as a column's type, a constraint or a trigger can.
func RefusesData(err error) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && (slices.Contains(refusalClasses, string(e.SQLState[:2])) ||
		ServerError(err, errNoDefault, errSignal, errMySQLCheck) ||
		errFirstMariaDBJSON <= e.Number && e.Number <= errLastMariaDBJSON && strings.Contains(e.Message, "JSON"))
}
