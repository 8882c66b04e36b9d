package databucket

// A ReadOption changes one read.
type ReadOption interface{ applyRead(readOptions) readOptions }

// A WriteOption changes one write.
type WriteOption interface {
	applyWrite(writeOptions) writeOptions
}

// A DeleteOption changes one deletion.
type DeleteOption interface{ applyDelete(readOptions) readOptions }

// A KeyOption changes how a read, write or deletion understands its key.
type KeyOption interface {
	ReadOption
	WriteOption
	DeleteOption
}

// Fresh makes a read ask the database even if the cache has an answer.
func Fresh() ReadOption { return freshOption{} }

// Literal makes the dots in a key ordinary characters. It reaches the rows
// that EQEmu wrote before a dot meant nesting.
func Literal() KeyOption { return literalOption{} }

// KeepExpiry leaves a live bucket's expiry as it is. An [Expiry] given with it
// applies only if the write creates the bucket.
func KeepExpiry() WriteOption { return keepOption{} }

// Options pass by value, so that a cached read allocates nothing.
type (
	readOptions  struct{ fresh, literal bool }
	writeOptions struct {
		expiry        Expiry
		keep, literal bool
	}

	freshOption   struct{}
	literalOption struct{}
	keepOption    struct{}
)

func (freshOption) applyRead(o readOptions) readOptions      { o.fresh = true; return o }
func (literalOption) applyRead(o readOptions) readOptions    { o.literal = true; return o }
func (literalOption) applyDelete(o readOptions) readOptions  { o.literal = true; return o }
func (literalOption) applyWrite(o writeOptions) writeOptions { o.literal = true; return o }
func (keepOption) applyWrite(o writeOptions) writeOptions    { o.keep = true; return o }
func (e Expiry) applyWrite(o writeOptions) writeOptions      { o.expiry = e; return o }

func forRead(opts []ReadOption) (o readOptions) {
	for _, opt := range opts {
		o = opt.applyRead(o)
	}
	return o
}

func forWrite(opts []WriteOption) (o writeOptions) {
	for _, opt := range opts {
		o = opt.applyWrite(o)
	}
	return o
}

func forDelete(opts []DeleteOption) (o readOptions) {
	for _, opt := range opts {
		o = opt.applyDelete(o)
	}
	return o
}
