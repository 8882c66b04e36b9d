// Command page serves the game masters' page on a throwaway database with sample
// data, and prints a sign-in link for each role. It is `make page`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/databucket/databucket/internal/admin"
	"github.com/databucket/databucket/internal/dbserver"
	"github.com/databucket/databucket/internal/sample"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/web"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:0", "the address to listen on; port 0 is any that is free")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *listen)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "page:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, listen string) (err error) {
	scratch, err := dbserver.NewMigrated(ctx, os.Getenv("DATABUCKET_DSN"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, scratch.Drop()) }()
	if err := sample.Fill(ctx, scratch.DSN); err != nil {
		return err
	}
	a, err := admin.Dial(ctx, admin.Config{DSN: scratch.DSN, Timeout: 30 * time.Second})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.Close()) }()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", listen)
	if err != nil {
		return err
	}
	address, err := web.ParseURL("http://" + listener.Addr().String())
	if err != nil {
		return err
	}
	server, err := web.New(web.Config{Admin: a, URL: address, Log: slog.Default(), Now: time.Now})
	if err != nil {
		return err
	}
	fmt.Print("Sign in with one of these links. Each works once.\n\n")
	for i, name := range []string{"Vela", "Rook", "Aria"} {
		role := staff.Viewer + staff.Role(i)
		secret, err := a.Roster(time.Now).Add(ctx, name, role)
		if err != nil {
			return err
		}
		fmt.Printf("  %-9s %s\n", role, web.SignInLink(address, secret))
	}
	fmt.Printf("\nTwo things to repair:\n  %s has lost a flag. Search for the name, and open the timeline.\n"+
		"  A script doubled tokens ten minutes ago. It stands out on the home page, and the admin can undo it.\n\n"+
		"Players go on earning. Ctrl-C stops, and throws the data away.\n", sample.Petitioner)

	ctx, stop := context.WithCancel(ctx)
	earned := make(chan error)
	go func() { earned <- sample.Earn(ctx, scratch.DSN, 30*time.Second) }()
	err = server.Serve(ctx, listener)
	stop()
	return errors.Join(err, <-earned)
}
