package databucket_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"testing"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/testkit"
)

// queue starts a read, and returns once it is waiting for a connection.
func (z zone) queue(ctx context.Context, scope databucket.Scope, key string) <-chan string {
	before, answer := z.WaitingReads(), make(chan string, 1)
	go func() {
		value, ok, err := z.Get(ctx, scope, key)
		if err != nil {
			value, ok = err.Error(), true
		}
		answer <- orNone(value, ok)
	}()
	for z.WaitingReads() == before {
		runtime.Gosched()
	}
	return answer
}

// occupy keeps a pool of one busy with a read of the global "k".
func (z zone) occupy() (finish func() error) {
	return held(z.t, z.tap.HoldReply("SELECT"), func() error { return errOf2(z.Get(z.t.Context(), global, "k")) })
}

func TestWaitingReadsGoTogether(t *testing.T) {
	t.Parallel()
	z := openZone(t, collated(t, "latin1_swedish_ci"), databucket.WithMaxConns(1))
	for _, scope := range everyScope {
		z.set(scope, "é", scope.String())
	}
	z.set(global, "k", "old")
	finish := z.occupy()
	z.sql.Do("UPDATE data_buckets SET value = 'new' WHERE `key` = 'k'")

	want := map[<-chan string]string{z.queue(t.Context(), global, "k"): "new", z.queue(t.Context(), global, "missing"): none}
	for _, scope := range everyScope {
		want[z.fork().queue(t.Context(), scope, "e")] = scope.String()
		want[z.fork().queue(t.Context(), scope, "E")] = scope.String()
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancelled := z.queue(ctx, global, "k")
	cancel()
	testkit.Contains(t, <-cancelled, "context canceled")
	is(t, errOf2(z.Get(t.Context(), global, "🐉")), databucket.ErrInvalidKey)

	before := len(z.tap.Sent())
	must(t, finish())
	for answer, value := range want {
		testkit.Equal(t, "a shared read", <-answer, value)
	}
	testkit.Equal(t, "queries", len(z.tap.Sent())-before, 1)
}

func TestReadNeverJoinsAQueryAlreadySent(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithMaxConns(1))
	z.set(global, "k", "old")
	finish := z.occupy()
	ctx, cancel := context.WithCancel(t.Context())
	first, second := z.queue(ctx, global, "k"), z.queue(t.Context(), global, "k")
	shared := z.tap.HoldReply("SELECT")
	must(t, finish())
	<-shared.Caught()
	cancel() // of the read that opened the batch
	testkit.Contains(t, <-first, "context canceled")
	z.sql.Do("UPDATE data_buckets SET value = 'new'")
	third := z.queue(t.Context(), global, "k")
	shared.Release()
	testkit.Equal(t, "the earlier read", <-second, "old")
	testkit.Equal(t, "the later read", <-third, "new")
}

func TestSharedReadFailsAsAnError(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithMaxConns(1))
	finish := z.occupy()
	answer := z.queue(t.Context(), alice, "k")
	z.tap.LoseReply("SELECT", 0)
	must(t, finish())
	testkit.Contains(t, <-answer, "invalid connection")
	z.wantAt(1, alice, "k", none)
}

func TestSharedReadsAreFresh(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithMaxConns(1))
	for round := range 3 {
		finish := z.occupy()
		want := map[<-chan string]string{}
		for i := range 20 { // each key changes just before its read begins, while others wait
			key, value := strconv.Itoa(i), strconv.Itoa(i*10+round)
			z.outside(global, key, value)
			want[z.queue(t.Context(), global, key)] = value
		}
		before := len(z.tap.Sent())
		must(t, finish())
		for answer, value := range want {
			testkit.Equal(t, "a shared read", <-answer, value)
		}
		testkit.Equal(t, "queries for 20 reads", len(z.tap.Sent())-before, 1)
	}
}

func TestManyZonesReadTheirOwnWrites(t *testing.T) {
	t.Parallel()
	z := newZone(t, databucket.WithMaxConns(2))
	z.together(400, func(i int, s *databucket.Store) error {
		for n := range 3 {
			key, want := strconv.Itoa(i), strconv.Itoa(i*10+n)
			err := s.Set(t.Context(), global, key, want)
			if got, _, getErr := s.Get(t.Context(), global, key); got != want {
				return errors.Join(err, getErr, errors.New(key+" is "+got+", want "+want))
			}
		}
		return nil
	})
}
