package main

import (
	"errors"
	"fmt"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
)

// A result is one row of the table.
type result struct {
	path, against string
	ours, theirs  string
	value, limit  float64 // a limit of NaN is no target
	unit          string
	floor         bool // value must be at least limit, not at most
}

var noTarget = math.NaN()

func (r result) met() bool { return r.floor && r.value >= r.limit || !r.floor && r.value <= r.limit }

// atMost records our time as a multiple of theirs.
func (b *bench) atMost(limit float64, path, against string, ours, theirs timing) {
	b.results = append(b.results, result{path, against, ours.String(), theirs.String(), ours.seconds / theirs.seconds, limit, "× the time", false})
}

// fasterBy records their time as a multiple of ours.
func (b *bench) fasterBy(limit float64, path, against string, ours, theirs timing) {
	b.results = append(b.results, result{path, against, ours.String(), theirs.String(), theirs.seconds / ours.seconds, limit, "× as fast", true})
}

// amount records something counted.
func (b *bench) amount(limit float64, path string, value float64, unit string) {
	b.results = append(b.results, result{path: path, value: value, limit: limit, unit: " " + unit})
}

func printTable(results []result) {
	const row = "| %-38s | %-28s | %-14s | %-14s | %-18s | %-14s |\n"
	fmt.Printf(row, "path", "against", "ours", "theirs", "result", "target")
	fmt.Printf(row, "---", "---", "---", "---", "---", "---")
	for _, r := range results {
		target := ""
		if !math.IsNaN(r.limit) {
			target = fmt.Sprintf("%s %.5g %s", map[bool]string{true: "≥", false: "≤"}[r.floor], r.limit, map[bool]string{true: "met", false: "MISSED"}[r.met()])
		}
		value := fmt.Sprintf("%.2f", r.value)
		if r.against == "" {
			value = fmt.Sprintf("%.0f", r.value)
		}
		fmt.Printf(row, r.path, r.against, r.ours, r.theirs, value+r.unit, target)
	}
}

// charted are the paths that the chart shows.
var charted = []string{"cached hit", "cached miss", "global Get", "Set", "Incr", "GetMany of 50", "SetMany of 100", "64 goroutines, globals, 4 connections"}

// drawChart shows our time as a multiple of each peer's.
func drawChart(results []result, file string) error {
	if !slices.ContainsFunc(results, func(r result) bool { return slices.Contains(charted, r.path) }) {
		return errors.New("the chart needs the groups cache and sql")
	}
	p := plot.New()
	p.X.Label.Text = "our time ÷ theirs (shorter is better)"
	var names []string
	var ratios plotter.Values
	for _, r := range slices.Backward(results) {
		if !slices.Contains(charted, r.path) {
			continue
		}
		if r.floor {
			r.value = 1 / r.value
		}
		names, ratios = append(names, r.path+" / "+r.against), append(ratios, r.value)
	}
	bars, err := plotter.NewBarChart(ratios, vg.Points(10))
	if err != nil {
		return err
	}
	bars.Horizontal, bars.LineStyle.Width, bars.Color = true, 0, color.RGBA{R: 0x2b, G: 0x7b, B: 0xba, A: 0xff}
	level, err := plotter.NewLine(plotter.XYs{{X: 1, Y: -0.6}, {X: 1, Y: float64(len(ratios)) - 0.4}})
	if err != nil {
		return err
	}
	p.Add(bars, level)
	p.NominalY(names...)
	p.X.Max *= 1.05
	return p.Save(vg.Points(620), vg.Points(float64(50+16*len(ratios))), file)
}
