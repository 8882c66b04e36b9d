package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("got %d arguments; usage: %s", len(args), cmd.UseLine())
		}
		return nil
	}
}

// mask hides the -5 of `incr global kills -5` from the flag parser. No real
// argument can hold it.
const mask = "\x00"

var negativeNumber = regexp.MustCompile(`^-\.?\d`)

func maskNumbers(root *cobra.Command, args []string) []string {
	cmd, _, _ := root.Find(args) // Execute reports its error
	masked := slices.Clone(args)
	for i := 1; i < len(args); i++ {
		name, isFlag := strings.CutPrefix(args[i-1], "--")
		flag := cmd.Flag(name)
		if flagValue := isFlag && flag != nil && flag.NoOptDefVal == ""; !flagValue && negativeNumber.MatchString(args[i]) {
			masked[i] = mask + args[i]
		}
	}
	return masked
}

var passwordInDSN = regexp.MustCompile(`(?s)^[^:]*(:.+@)[^@]*/`)

// redact hides the password of a DSN that was typed in the wrong place, where
// an error would quote it.
func redact(message string, args []string) string {
	for _, arg := range args {
		if m := passwordInDSN.FindStringSubmatch(arg); m != nil {
			quoted := strconv.Quote(m[1])
			message = strings.NewReplacer(m[1], ":***@", quoted[1:len(quoted)-1], ":***@").Replace(message)
		}
	}
	return message
}

// checkRepeatedFlags refuses a flag that is given two values, of which the flag parser would drop the first.
func checkRepeatedFlags(root *cobra.Command, args []string) error {
	cmd, _, _ := root.Find(args) // Execute reports its error
	values := map[string]string{}
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		arg := args[i]
		if rest, isOutput := strings.CutPrefix(arg, "-o"); isOutput {
			arg = strings.TrimSuffix("--output="+strings.TrimPrefix(rest, "="), "=")
		}
		name, isFlag := strings.CutPrefix(arg, "--")
		name, value, hasValue := strings.Cut(name, "=")
		flag := cmd.Flag(name)
		if !isFlag || flag == nil || flag.NoOptDefVal != "" {
			continue
		}
		if !hasValue && i+1 < len(args) {
			i++
			value = args[i]
		}
		if earlier, given := values[name]; given && earlier != value && !strings.HasSuffix(flag.Value.Type(), "Slice") && !strings.HasSuffix(flag.Value.Type(), "Array") {
			return fmt.Errorf("--%s is given twice, and only one can be used", name)
		}
		values[name] = value
	}
	return nil
}

// addTextFlag adds a flag that narrows a choice. It refuses empty text, which would choose everything.
func addTextFlag(cmd *cobra.Command, value *string, name, help string) {
	cmd.Flags().Func(name, help, func(text string) error {
		if *value = text; text == "" {
			return errors.New("it is empty")
		}
		return nil
	})
}
