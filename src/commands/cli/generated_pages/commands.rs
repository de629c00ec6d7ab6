//! `docs/commands.md` has what clap knows of each command and flag.

use clap::{Arg, Command};

use super::{listed, table};

pub fn render(root: Command) -> String {
    let mut root = root.disable_help_subcommand(true);
    root.build();
    let index = root.get_subcommands().map(|command| {
        let name = command.get_name();
        [format!("[`{name}`](#propylon-{name})"), about(command)]
    });
    let mut page = format!("\n## All commands\n{}", table(["Command", "Does"], index));
    page += "\nEvery command takes these flags, and `--help`.\n";
    page += &arguments(root.get_arguments().filter(|argument| argument.is_global_set()));
    page.extend(root.get_subcommands().map(|command| section(command, "##")));
    page
}

fn section(command: &Command, level: &str) -> String {
    let mut text = format!("\n{level} `{}`\n\n{}\n", command.get_bin_name().unwrap(), about(command));
    if command.has_subcommands() {
        text.extend(command.get_subcommands().map(|inner| section(inner, "###")));
        return text;
    }
    let usage = command.clone().render_usage().to_string();
    let own = command.get_arguments().filter(|it| !it.is_global_set() && it.get_id().as_str() != "help");
    format!("{text}\n```text\n{}\n```\n{}", usage.trim_start_matches("Usage: ").trim_end(), arguments(own))
}

fn about(command: &Command) -> String {
    let text = command.get_long_about().or(command.get_about());
    sentence(text.unwrap_or_else(|| panic!("give the command {} a doc comment", command.get_name())))
}

/// clap takes the last full stop off a comment.
fn sentence(text: impl std::fmt::Display) -> String {
    format!("{}.", text.to_string().trim_end_matches('.'))
}

fn arguments<'a>(all: impl Iterator<Item = &'a Arg>) -> String {
    let rows = all.filter_map(|argument| {
        let mut meaning = Vec::from_iter(argument.get_long_help().or(argument.get_help()).map(sentence));
        let values = listed(argument.get_possible_values().iter().map(|value| value.get_name()));
        if !values.is_empty() {
            meaning.push(format!("It takes {values}."));
        }
        meaning.extend(argument.get_env().map(|name| format!("`{}` sets it too.", name.display())));
        // A switch defaults to `false`, which goes without saying.
        let defaults = argument.get_default_values().iter().filter(|_| argument.get_action().takes_values());
        let defaults = defaults.map(|value| value.to_string_lossy()).filter(|value| !value.is_empty());
        let short = argument.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
        // The usage line says all that there is to say of an argument with no help.
        (!meaning.is_empty() || !argument.is_positional())
            .then(|| [format!("`{short}{argument}`"), listed(defaults), meaning.join(" ")])
    });
    table(["Argument", "Default", "Meaning"], rows)
}
