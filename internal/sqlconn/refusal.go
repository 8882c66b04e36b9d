package sqlconn

import (
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/go-sql-driver/mysql"
)

// The errors about data that have no SQLSTATE of their own.
const (
	errNoDefault        = 1364
	errSignal           = 1644
	errMySQLCheck       = 3819
	errFirstMariaDBJSON = 4035 // MySQL has these numbers only for its administration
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
		errFirstMariaDBJSON <= e.Number && e.Number <= errLastMariaDBJSON)
}

// isDefinite reports whether a statement that failed with err surely did nothing.
//
// Only errors that are known to mean so count. A statement can be interrupted
// after its commit, and a proxy has numbers of its own for giving up on one, such
// as ProxySQL's 1907.
func isDefinite(err error) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		// These come only before the first byte is sent.
		return errors.Is(err, driver.ErrBadConn) || errors.Is(err, mysql.ErrPktTooLarge) || errors.Is(err, errReadOnlyServer)
	}
	return RefusesData(err) || lostConflict(err) || readOnly(err) ||
		slices.Contains(definiteClasses, string(e.SQLState[:2])) || slices.Contains(definiteNumbers, e.Number)
}

// definiteClasses are the other SQLSTATE classes of a statement that was not run,
// or was rolled back: not supported, too many rows, the transaction's state,
// the login, a routine, no database, syntax or privileges, and a view's check.
var definiteClasses = []string{"0A", "20", "21", "24", "25", "28", "2F", "3D", "42", "44"}

// definiteNumbers are the refusals whose SQLSTATE says nothing, on some server or through a mock.
var definiteNumbers = []uint16{
	// Locks.
	LockWait, 1099, 1100, 1192, 1206, 1223, 1412, 1637, 3572,
	// Privileges, accounts and their limits.
	errServerFull, 1044, 1045, TableDenied, 1143, errUserConnections, errUserLimit, 1227, 1370, errTooManyPrepared, 1820, 1862,
	// A node that is not ready, and a packet that the server did not take.
	1047, 1153,
	// No room on the disk, in memory or for another id.
	1021, 1030, 1037, 1038, 1041, 1114, 1118, 1135, 1197, 1436, 1467, 1526,
	// Tables, columns, indexes and views that are missing, damaged or cannot be written.
	126, 144, 145, 1005, 1016, 1017, 1033, 1034, 1036, 1054, 1064, NoTable, 1175, 1176, 1194, 1195, 1288, 1348, 1356, 1423,
	1471, 1712, 1812, 1814, 1877, 1906, 1932, 3098, 3105,
	// Triggers and their definers.
	1359, 1360, 1415, 1419, 1422, 1424, 1442, 1449, 1456,
	// Values, and text that a character set cannot hold.
	1048, Duplicate, 1264, 1267, 1270, 1271, 1292, 1300, 1301, 1366, 1406, 1451, 1452, 1690, 1977, 3854, 3988,
	// Statements that the binary log's format cannot take.
	1661, 1662, 1663, 1664, 1665, 1666, 1667, 1785, 1786, 1787,
}
