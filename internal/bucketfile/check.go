package bucketfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/databucket/databucket/internal/when"
	"github.com/databucket/databucket/internal/words"
)

// A row's check cell has the expiry that its bucket had, and a checksum of that, the
// scope, the key and the value. So an import can tell an edited expiry from one that
// the game has renewed, and a was that Replace All has changed from a true one.
//
// Its hexadecimal digits are consonants, which no number format or search for a number touches.
const checkDigits = "bcdfghjklmnpqrst"

func checkOf(scope, key, value string, expires time.Time) string {
	unix := binary.BigEndian.AppendUint32(nil, uint32(when.Unix(expires)))
	sum := crc32.ChecksumIEEE(fmt.Appendf(nil, "%s\x00%s\x00%s\x00%s", scope, key, value, unix))
	var check []byte
	for _, b := range binary.BigEndian.AppendUint32(unix, sum) {
		check = append(check, checkDigits[b>>4], checkDigits[b&15])
	}
	return string(check)
}

var errCheckFails = errors.New("its scope, key, was or check is not as it was written, as happens with Replace All; " +
	"edit only the value and expires columns, and in a row that you add, leave was and check empty")

// verify returns the original that a check vouches for.
func verify(check, scope, key, was string) (*Original, error) {
	check = strings.ToLower(words.Tidy(check))
	var unix int64
	for _, digit := range check[:len(check)/2] {
		unix = unix<<4 | int64(strings.IndexRune(checkDigits, digit))
	}
	for _, value := range readings(was) {
		if expires := when.FromUnix(unix); checkOf(scope, key, value, expires) == check {
			return &Original{Exists: true, Value: value, Checked: true, Expires: expires}, nil
		}
	}
	return nil, errCheckFails
}
