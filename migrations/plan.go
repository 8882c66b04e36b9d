package migrations

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
)

// An Era names one of the shapes that EQEmu has given the table.
type Era string

// The eras, oldest first.
const (
	NoTable        Era = "no table"
	Era2018        Era = "2018"
	Era2023        Era = "2023"
	EraLate2024    Era = "late 2024"
	EraJanuary2025 Era = "January 2025"
	EraCurrent     Era = "current"
)

// A Plan says what [Up] would do, in words for an operator.
type Plan struct {
	Era      Era      // the table's; for an interrupted upgrade from 2018, that
	Steps    []string // none if the table needs nothing
	Blockers []string // rows that would collide or not fit; with any, Up changes nothing
	Warnings []string // what zones of the table's era would miss or confuse afterwards
	// NewTables are those of databucket's own that are missing. Making them does
	// not touch data_buckets.
	NewTables []string
	// LostLockRows is how many of its fixed rows an existing databucket_locks
	// lacks, as after a TRUNCATE or a restore without data. Up puts them back.
	LostLockRows int

	columns, indexes []string // ALTER TABLE clauses
	movePrefixes     bool
}

// Inspect returns what [Up] would do, and changes nothing.
func Inspect(ctx context.Context, db *sql.DB) (Plan, error) {
	var plan Plan
	err := needDatabase(ctx, db)
	if err == nil {
		plan, err = inspect(ctx, db)
	}
	if err == nil {
		plan.NewTables, err = missingTables(ctx, db)
	}
	if err == nil && !slices.Contains(plan.NewTables, slotTable) {
		plan.LostLockRows, err = countLostSlots(ctx, db, slotTable)
	}
	if err != nil {
		return Plan{}, fmt.Errorf("migrations: %w", err)
	}
	return plan, nil
}

func inspect(ctx context.Context, db *sql.DB) (Plan, error) {
	s, err := readShape(ctx, db)
	if err != nil {
		return Plan{}, err
	}
	if len(s.columns) == 0 {
		return Plan{Era: NoTable, Steps: []string{"create the data_buckets table"}}, nil
	}
	p := Plan{Era: s.era()}
	// Halfway, a 2018 table has owner columns. The unique index comes last, and
	// once it is there a key like character-42-flag is an ordinary global.
	if p.Era != Era2018 && !s.indexes["keys"].unique {
		if began, err := beganIn2018(ctx, db); err != nil {
			return p, err
		} else if began {
			p.Era = Era2018
		}
	}
	p.movePrefixes = p.Era == Era2018
	p.columns, p.indexes = s.columnChanges(), s.indexChanges()
	p.Steps = slices.Clone(p.columns)
	if p.movePrefixes {
		p.Steps = append(p.Steps, "move the character-ID-, npc-ID- and bot-ID- key prefixes into their columns")
	}
	p.Steps = append(p.Steps, p.indexes...)
	p.Warnings = warnings(p.Era)
	p.Blockers, err = blockers(ctx, db, s, p.movePrefixes)
	return p, err
}

func (s *shape) era() Era {
	switch {
	case s.has("zone_id") && s.has("instance_id"):
		return EraCurrent
	case s.has("account_id"):
		return EraJanuary2025
	case s.indexes["idx_character_expires"].columns != "":
		return EraLate2024
	case s.has("character_id"):
		return Era2023
	}
	return Era2018
}

func (s *shape) columnChanges() (clauses []string) {
	if !s.idIsWide() || !s.columns["id"].AutoIncrement {
		clauses = append(clauses, "MODIFY id bigint unsigned NOT NULL AUTO_INCREMENT")
	}
	if !s.idIsPrimary() {
		if _, other := s.indexes["PRIMARY"]; other {
			clauses = append(clauses, "DROP PRIMARY KEY")
		}
		clauses = append(clauses, "ADD PRIMARY KEY (id)")
	}
	for _, text := range []struct {
		name, kind string
		length     int64
	}{{"key", "varchar(100)", 100}, {"value", "text", 65535}} {
		if c := s.columns[text.name]; c.Length < text.length && c.Charset != "" {
			clauses = append(clauses, fmt.Sprintf("MODIFY `%s` %s CHARACTER SET %s COLLATE %s", text.name, text.kind, c.Charset, c.Collation))
		}
	}
	previous := "value"
	for _, c := range numberColumns {
		if !s.has(c.name) {
			clauses = append(clauses, "ADD "+c.definition()+" AFTER "+previous)
		} else if !c.is(s.columns[c.name]) {
			clauses = append(clauses, "MODIFY "+c.definition())
		}
		previous = c.name
	}
	if s.engine != "InnoDB" {
		clauses = append(clauses, "ENGINE = InnoDB")
	}
	return clauses
}

func (s *shape) indexChanges() (clauses []string) {
	if s.indexes["keys"] != uniqueKeys {
		for _, name := range retiredIndexes {
			if _, ok := s.indexes[name]; ok {
				clauses = append(clauses, "DROP INDEX "+name)
			}
		}
	}
	for _, want := range currentIndexes {
		have, ok := s.indexes[want.name]
		if have == want.index {
			continue
		}
		if ok {
			clauses = append(clauses, "DROP INDEX `"+want.name+"`")
		}
		kind := "INDEX"
		if want.unique {
			kind = "UNIQUE INDEX"
		}
		clauses = append(clauses, fmt.Sprintf("ADD %s `%s` (%s)", kind, want.name, want.columns))
	}
	return clauses
}

func warnings(era Era) []string {
	const advice = "Upgrade the C++ zones first, or stop them."
	switch era {
	case Era2018:
		return []string{
			"Zones of 2018 look for keys like character-42-flag, and will no longer see any client's, NPC's or bot's bucket.",
			"They match on the key alone, so they can take anyone's \"flag\" for the global one, and overwrite or delete it.",
			"Scripts that spell out such a prefix must use the scope instead.", advice,
		}
	case Era2023, EraLate2024:
		return []string{"Zones of " + string(era) + " know no account, zone or instance columns. They will take an account's " +
			"or a zone's bucket for the global with the same key, and can overwrite or delete it.", advice}
	case EraJanuary2025:
		return []string{"Zones of January 2025 know no zone or instance columns. They will take a zone's bucket " +
			"for the global with the same key, and can overwrite or delete it.", advice}
	default:
		return nil
	}
}

// apply adopts an existing table. Each step can be repeated.
func (p Plan) apply(ctx context.Context, db *sql.DB) error {
	if len(p.Blockers) > 0 {
		return fmt.Errorf("nothing was changed, because of these rows; mend or delete them, and run it again:\n  %s", strings.Join(p.Blockers, "\n  "))
	}
	if p.movePrefixes {
		if err := record2018(ctx, db); err != nil {
			return err
		}
		if err := alter(ctx, db, p.columns); err != nil {
			return err
		}
		if err := movePrefixes(ctx, db); err != nil {
			return err
		}
		p.columns = nil
	}
	if err := alter(ctx, db, slices.Concat(p.columns, p.indexes)); err != nil {
		return err
	}
	return forget2018(ctx, db)
}

// alter is one statement, which the server applies whole or not at all.
func alter(ctx context.Context, db *sql.DB, clauses []string) error {
	if len(clauses) == 0 {
		return nil
	}
	if _, err := db.ExecContext(ctx, "ALTER TABLE data_buckets "+strings.Join(clauses, ", ")); err != nil {
		return fmt.Errorf("altering data_buckets: %w", err)
	}
	return nil
}
