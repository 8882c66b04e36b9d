package tally

import (
	"sync"
	"testing"
)

func TestCountsFromManyGoroutines(t *testing.T) {
	var tally Tally
	var wg sync.WaitGroup
	for range 100 {
		wg.Go(func() {
			for i := range 30 {
				tally.Add(i%3 == 0)
			}
		})
	}
	wg.Wait()
	if hits, misses := tally.Totals(); hits != 1000 || misses != 2000 {
		t.Errorf("%d hits and %d misses, want 1000 and 2000", hits, misses)
	}
}
