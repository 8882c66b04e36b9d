// Package browser has only tests: of the game masters' page, in headless
// Chromium. It is a module of its own so that chromedp stays out of users' go.mod.
package browser
