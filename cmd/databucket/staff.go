package main

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/databucket/databucket/internal/bucketfile"
	"github.com/databucket/databucket/internal/staff"
	"github.com/databucket/databucket/internal/web"
	"github.com/databucket/databucket/internal/when"
)

func (a *app) staff() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "staff",
		Short:   "Say who may use the page, and give them sign-in links",
		Example: "  databucket staff add Aria --role repairer --url https://gm.example.org\n  databucket staff list",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(a.staffAdd(), a.staffLink(), a.staffList(), a.staffRemove())
	return cmd
}

func (a *app) roster(cmd *cobra.Command) (*staff.Roster, error) {
	if err := a.connect(cmd); err != nil {
		return nil, err
	}
	return a.admin.Roster(time.Now), nil
}

func (a *app) staffAdd() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "add NAME --role ROLE",
		Short:   "Add someone, and print their sign-in link",
		Long:    "Add someone, and print their sign-in link.\nA viewer reads. A repairer changes one player. An admin changes many, and globals, and may erase.",
		Example: "  databucket staff add Aria --role repairer --url https://gm.example.org",
		Args:    takes(1, 1),
	}
	roleName := cmd.Flags().String("role", "", "viewer, repairer or admin")
	addURLFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		role, err := staff.ParseRole(*roleName)
		if err != nil {
			return fmt.Errorf("--role: %w", err)
		}
		return a.printLink(cmd, args[0], func(r *staff.Roster) (string, error) { return r.Add(cmd.Context(), args[0], role) })
	}
	return cmd
}

func (a *app) staffLink() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "link NAME",
		Short:   "Print a new sign-in link; an unused one stops working",
		Example: "  databucket staff link Aria --url https://gm.example.org",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.printLink(cmd, args[0], func(r *staff.Roster) (string, error) { return r.NewLink(cmd.Context(), args[0]) })
		},
	}
	addURLFlag(cmd)
	return cmd
}

func (a *app) printLink(cmd *cobra.Command, name string, issue func(*staff.Roster) (string, error)) error {
	address, err := pageURL(cmd)
	if err != nil {
		return err
	}
	roster, err := a.roster(cmd)
	if err != nil {
		return err
	}
	secret, err := issue(roster)
	if err != nil {
		return err
	}
	a.progress.note("send this to %s alone; it works once, within %.0f hours", name, staff.LinkLifetime.Hours())
	if address == nil {
		address = &url.URL{Scheme: "http", Host: defaultListen}
		a.progress.note("it is for the page's default address; if serve has another, give it here as --url")
	}
	link := web.SignInLink(address, secret)
	return result(a, link, map[string]string{"name": name, "link": link})
}

func (a *app) staffList() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the staff, with their roles",
		Example: "  databucket staff list",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			roster, err := a.roster(cmd)
			if err != nil {
				return err
			}
			members, err := roster.List(cmd.Context())
			if err != nil {
				return err
			}
			t := new(table)
			if len(members) == 0 {
				a.progress.note("nobody is on the staff; `staff add` adds someone")
			} else if !a.json {
				err = t.row("NAME", "ROLE", "ADDED", "SIGNED IN")
			}
			for _, m := range members {
				const layout = "2006-01-02 15:04 MST"
				object, signedIn := map[string]string{"name": m.Name, "role": m.Role.String(), "added": when.Exact(m.Added)}, "never"
				if !m.SignedIn.IsZero() {
					object["signed_in"], signedIn = when.Exact(m.SignedIn), m.SignedIn.Format(layout)
				}
				if a.json {
					err = errors.Join(err, bucketfile.WriteJSON(os.Stdout, object))
				} else {
					err = errors.Join(err, t.row(m.Name, m.Role.String(), m.Added.Format(layout), signedIn))
				}
			}
			return errors.Join(err, t.flush())
		},
	}
}

func (a *app) staffRemove() *cobra.Command {
	return &cobra.Command{
		Use:     "remove NAME",
		Short:   "Remove someone, and end their access at once",
		Example: "  databucket staff remove Aria",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			roster, err := a.roster(cmd)
			if err == nil {
				err = roster.Remove(cmd.Context(), args[0])
			}
			if err != nil {
				return err
			}
			return result(a, "removed "+escape(args[0]), map[string]string{"removed": args[0]})
		},
	}
}
