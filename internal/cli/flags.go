package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// onlyOnce has flags refuse a second value, which would replace the first without a word.
func onlyOnce(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		f := cmd.Flag(name)
		f.Value = single{f.Value, f}
	}
}

type single struct {
	pflag.Value
	flag *pflag.Flag
}

func (s single) Set(text string) error {
	before := s.String()
	if err := s.Value.Set(text); err != nil || !s.flag.Changed || s.String() == before {
		return err
	}
	return errors.New("it is given twice: keep one")
}

// checkNotEmpty is for flags that select or limit, where an unset shell variable would otherwise mean all.
func checkNotEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if f := cmd.Flag(strings.ReplaceAll(name, "_", "-")); f != nil && f.Changed && f.Value.String() == "" {
			return fmt.Errorf("--%s is empty: give it a value, or leave it out", f.Name)
		}
	}
	return nil
}
