package scratch

import (
	"errors"
	"fmt"
	"os"
	"testing"
)

func TestSpool(t *testing.T) {
	t.Parallel()
	var s Spool[int]
	runs := func() (text string, err error) {
		err = s.EachRun(func(run []int, next int) bool { return next/2 != run[0]/2 }, func(run []int) error {
			text += fmt.Sprint(run)
			return s.Add(9) // which this loop must not see
		})
		return text, err
	}
	if got, err := runs(); got != "" || err != nil {
		t.Fatalf("an empty spool has %q, %v", got, err)
	}
	for n := range 3 {
		if err := s.Add(n); err != nil {
			t.Fatal(err)
		}
	}
	for _, want := range []string{"[0 1][2]", "[0 1][2][9 9]"} {
		if got, err := runs(); got != want || err != nil {
			t.Fatalf("runs = %q, %v, want %q", got, err, want)
		}
	}
	if err := errors.Join(s.Close(), s.Close()); err != nil || s.Len() != 8 {
		t.Fatalf("Close = %v, with %d items", err, s.Len())
	}
	if _, err := runs(); !errors.Is(err, os.ErrClosed) || !errors.Is(s.Add(1), os.ErrClosed) {
		t.Fatalf("a closed spool gives %v", err)
	}
}
