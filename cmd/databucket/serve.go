package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/web"
)

const defaultListen = "127.0.0.1:8080"

func (a *app) serve() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the page for game masters",
		Long:  "Serve the page for game masters, until Ctrl-C. `staff add` gives each of them a sign-in link.",
		Example: "  databucket serve\n  databucket serve --url https://gm.example.org    # behind a reverse proxy\n" +
			"  databucket serve --listen :8443 --url https://gm.example.org:8443 --tls-cert cert.pem --tls-key key.pem",
		Args: takes(0, 0),
	}
	flags := cmd.Flags()
	listen := flags.String("listen", defaultListen, "the address to listen on")
	cert := flags.String("tls-cert", "", "serve HTTPS with this PEM certificate")
	key := flags.String("tls-key", "", "the certificate's private key")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	addURLFlag(cmd)
	a.addPlayerKeys(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if _, _, err := net.SplitHostPort(*listen); err != nil { // to net.Listen, "" is every interface
			return fmt.Errorf("--listen: want a host and port, such as %s: %w", defaultListen, err)
		}
		address, err := pageURL(cmd)
		if err != nil {
			return err
		}
		var secure *tls.Config
		if flags.Changed("tls-cert") {
			pair, err := tls.LoadX509KeyPair(*cert, *key)
			if err != nil {
				return fmt.Errorf("--tls-cert and --tls-key: %w", err)
			}
			if address != nil && address.Scheme != "https" {
				return errors.New("with --tls-cert, --url must begin with https://")
			}
			secure = &tls.Config{Certificates: []tls.Certificate{pair}}
		}
		a.maxConns = 8
		if err := a.connect(cmd); err != nil {
			return err
		}
		if err := a.admin.CheckTable(cmd.Context()); err != nil {
			return err
		}
		listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", *listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		local := &url.URL{Scheme: "http", Host: listener.Addr().String()}
		if secure != nil {
			listener, local.Scheme = tls.NewListener(listener, secure), "https"
		}
		if address == nil {
			address = local
		}
		server, err := web.New(web.Config{Admin: a.admin, URL: address, Log: slog.New(slog.NewTextHandler(os.Stderr, nil)), Now: time.Now})
		if err != nil {
			return errors.Join(err, listener.Close())
		}
		if address.Scheme == "http" && (!isLoopback(address) || !isLoopback(local)) {
			a.progress.note("warning: without HTTPS, anyone on the way can read a session and use it; give --tls-cert, or a reverse proxy's https address as --url")
		}
		a.progress.note("serving %s on %s, as %s", a.admin.Where, local.Host, address)
		return server.Serve(cmd.Context(), listener)
	}
	return cmd
}

func addURLFlag(cmd *cobra.Command) {
	cmd.Flags().String("url", "", "the address at which people reach the page (default $DATABUCKET_URL)")
}

// pageURL returns nil if none is given.
func pageURL(cmd *cobra.Command) (address *url.URL, err error) {
	source, text := "--url", cmd.Flag("url").Value.String()
	if !cmd.Flags().Changed("url") {
		if source, text = "DATABUCKET_URL", os.Getenv("DATABUCKET_URL"); text == "" {
			return nil, nil
		}
	}
	if address, err = web.ParseURL(text); err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return address, nil
}

func isLoopback(address *url.URL) bool {
	return address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback()
}
