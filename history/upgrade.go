package history

import (
	"context"
	"slices"

	"github.com/databucket/databucket"
	"github.com/databucket/databucket/internal/owners"
	"github.com/databucket/databucket/internal/sqlconn"
)

// lacksKeyEnds chooses the records that triggers of the first format have made in
// an upgraded table. A backup of data_buckets can bring such triggers back.
const lacksKeyEnds = " FROM " + table + " FORCE INDEX (by_key_head) WHERE key_head = '' AND id > 0 AND LEFT(`key`, 32) <> ''"

// checkFormat returns [ErrOutdated] unless every record is in the current format.
// Only [History.Enable] and [History.Status] know any other.
func (h *History) checkFormat(ctx context.Context) error {
	outdated, err := one[bool](ctx, h.db, "SELECT TRUE"+lacksKeyEnds+" LIMIT 1")
	if outdated || sqlconn.ServerError(err, errNoColumn, errNoIndex) {
		return ErrOutdated
	}
	return err
}

// A format says how far the table has been upgraded. A table that is missing,
// or hidden from this account, has the zero format, like the first.
type format struct {
	labelled bool // it has addedColumns
	indexed  bool // it has addedIndexes
}

func (h *History) format(ctx context.Context) (format, error) {
	const ours = " WHERE table_schema = DATABASE() AND table_name = '" + table + "' AND "
	found, err := sqlconn.Select[string](ctx, h.db, "SELECT 'column' FROM information_schema.columns"+ours+"column_name = 'key_tail'"+
		" UNION ALL SELECT 'index' FROM information_schema.statistics"+ours+"index_name = 'by_key_tail'")
	return format{slices.Contains(found, "column"), slices.Contains(found, "index")}, err
}

// upgradeRecords fills in the key ends of the records that old triggers made. Then
// it adds the indexes, whose presence says that the upgrade is complete.
func (in installer) upgradeRecords(ctx context.Context, f format) error {
	if f.indexed {
		return in.fillKeyEnds(ctx, lacksKeyEnds)
	}
	if err := in.fillKeyEnds(ctx, " FROM "+table+" FORCE INDEX (by_owner) WHERE "+owners.Selection{Scope: databucket.Global()}.Where()); err != nil {
		return err
	}
	return exec(ctx, in.db, "ALTER TABLE "+table+" ALTER key_head SET DEFAULT '', "+list("ADD ", addedIndexes)+", ALGORITHM = INPLACE, LOCK = NONE")
}

func (in installer) fillKeyEnds(ctx context.Context, clauses string) error {
	head, tail := keyEnds(table)
	for after := int64(0); ; {
		ids, err := sqlconn.Select[int64](ctx, in.db, "SELECT id"+clauses+" AND id > ? ORDER BY id LIMIT ?", after, pageSize)
		if len(ids) == 0 {
			return err
		}
		if err := exec(ctx, in.db, "UPDATE "+table+" FORCE INDEX (PRIMARY) SET key_head = "+head+", key_tail = "+tail+" WHERE "+idIn(ids)); err != nil {
			return err
		}
		after = ids[len(ids)-1]
	}
}
