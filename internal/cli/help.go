package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/toolgate/toolgate/internal/words"
)

// addGroup lists commands under a heading of the help, in the order given.
func addGroup(parent *cobra.Command, title string, commands ...*cobra.Command) {
	parent.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	parent.AddCommand(commands...)
}

// guide gives every command the same help, and the same answers to a wrong command line.
func guide(root *cobra.Command) {
	cobra.EnableCommandSorting = false
	root.SetUsageFunc(printUsage)
	root.SetFlagErrorFunc(explainFlag)
	explainArguments(root)
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Args = func(_ *cobra.Command, topic []string) error {
			_, _, err := root.Find(topic)
			return err
		}
	}
}

func printUsage(cmd *cobra.Command) error {
	var text strings.Builder
	section := func(title, body string) {
		if body != "" {
			fmt.Fprintf(&text, "%s:\n%s\n\n", title, strings.TrimRight(body, "\n"))
		}
	}
	section("Usage", "  "+synopsis(cmd))
	section("Examples", cmd.Example)
	for _, group := range slices.Concat(cmd.Groups(), []*cobra.Group{{Title: "Commands"}}) {
		var list strings.Builder
		for _, sub := range cmd.Commands() {
			if sub.GroupID == group.ID && !sub.Hidden {
				fmt.Fprintf(&list, "  %-*s  %s\n", sub.NamePadding(), sub.Name(), sub.Short)
			}
		}
		section(group.Title, list.String())
	}
	var own, forSpec, shared []*pflag.Flag
	ofSpec, takesConfig := new(specFlags).flagSet(), cmd.Flag("config") != nil
	cmd.LocalFlags() // merges in the flags of its parents
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		switch {
		case flag.Name == "help" || cmd.Root().PersistentFlags().Lookup(flag.Name) != nil:
			shared = append(shared, flag)
		case takesConfig && ofSpec.Lookup(flag.Name) != nil:
			forSpec = append(forSpec, flag)
		default:
			own = append(own, flag)
		}
	})
	section("Flags", flagTable(own))
	section("In place of --config", flagTable(forSpec))
	section("Flags of every command", flagTable(shared))
	_, err := fmt.Fprintln(cmd.OutOrStderr(), strings.TrimSpace(text.String()))
	return err
}

func synopsis(cmd *cobra.Command) string {
	if cmd.HasSubCommands() && cmd.Use == cmd.Name() {
		return cmd.CommandPath() + " COMMAND"
	}
	return cmd.UseLine()
}

func flagTable(flags []*pflag.Flag) string {
	const longestPlaceholder = 24
	var table strings.Builder
	for _, flag := range flags {
		if flag.Hidden {
			continue
		}
		value, usage := pflag.UnquoteUsage(flag)
		switch {
		case flag.Value.Type() == "bool":
			value = ""
		case len(value) > longestPlaceholder: // a list of choices, which the usage repeats
			value = strings.ToUpper(flag.Name)
		case value == "duration":
			value = "DURATION"
		}
		name := "    --" + flag.Name
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", --" + flag.Name
		}
		if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, flag.DefValue) {
			usage += " (default " + flag.DefValue + ")"
		}
		fmt.Fprintf(&table, "  %-33s  %s\n", name+" "+value, usage)
	}
	return table.String()
}

func explainFlag(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		name := unknown.GetSpecifiedName()
		if name == "config" && cmd.Flag("store") != nil {
			return fmt.Errorf("'%s' takes no --config: it needs only the store, which --store names if it is not the default", cmd.CommandPath())
		}
		var known []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { known = append(known, "--"+flag.Name) })
		err = fmt.Errorf("%w%s", err, words.Suggest("--"+name, slices.Values(known)))
	}
	return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
}

// explainArguments replaces cobra's count of arguments with what to type.
func explainArguments(cmd *cobra.Command) {
	var subcommands []string
	for _, sub := range cmd.Commands() {
		subcommands = append(subcommands, sub.Name())
		explainArguments(sub)
	}
	accepts := cmd.Args
	if accepts == nil {
		return
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case accepts(cmd, args) == nil:
			return nil
		case len(subcommands) > 0 && len(args) > 0:
			return fmt.Errorf("'%s' has no command %q%s", cmd.CommandPath(), args[0], words.Choices(args[0], "commands", subcommands))
		case cmd.Use == cmd.Name() && cmd.Example != "":
			example, _, _ := strings.Cut(strings.TrimSpace(cmd.Example), "\n")
			return fmt.Errorf("'%s' takes only flags, as in: %s", cmd.CommandPath(), example)
		}
		return fmt.Errorf("the usage is '%s'; see '%s --help'", cmd.UseLine(), cmd.CommandPath())
	}
}

// askForConfig points to the file in this folder, and does not use it: that would start
// its commands and send calls with its keys only because of where one stands.
func askForConfig(request string) error {
	if _, err := os.Stat(defaultConfig); err == nil {
		return fmt.Errorf("%s; for the one in this folder, add --config %s", request, defaultConfig)
	}
	return fmt.Errorf("%s; 'toolgate init' writes one", request)
}
