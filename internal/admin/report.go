package admin

import "io"

// A ReportCSV writes any table for a spreadsheet. Nothing imports it again.
type ReportCSV struct{ sheetWriter }

// NewReportCSV writes the header.
func NewReportCSV(w io.Writer, header ...string) *ReportCSV {
	return &ReportCSV{newSheetWriter(w, false, header...)}
}

// Write adds a row.
func (c *ReportCSV) Write(texts ...string) error {
	cells := make([]string, len(texts))
	for i, text := range texts {
		cells[i] = toCell(text)
	}
	return c.row("", cells...)
}
