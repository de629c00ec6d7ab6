//! The program describes itself with shell completions, a manual page and its configuration's schema.

use std::io::Write;

use clap::{Command, Subcommand};
use clap_complete::Shell;
use clap_mangen::Man;
use schemars::generate::SchemaSettings;

use super::Failure;
use crate::base::config::Config;

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Print a JSON Schema of the configuration, for editors
    Schema,
}

pub fn json_schema() -> schemars::Schema {
    // Editors know this draft best.
    SchemaSettings::draft07().into_generator().into_root_schema_for::<Config>()
}

pub fn schema() -> Result<(), Failure> {
    super::print::json(json_schema().as_value())
}

pub fn completions(shell: Shell, mut command: Command) -> Result<(), Failure> {
    // The script goes into memory first, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "propylon", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

/// Prints one manual page, with each command's help in it.
pub fn manual(mut command: Command) -> Result<(), Failure> {
    command = command.disable_help_subcommand(true);
    command.build();
    let (page, out) = (Man::new(command.clone()), &mut std::io::stdout().lock());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_options_section(out)?;
    writeln!(out, ".SH COMMANDS")?;
    let mut pending: Vec<Command> = command.get_subcommands().cloned().collect();
    pending.reverse();
    while let Some(mut next) = pending.pop() {
        if next.has_subcommands() {
            let position = pending.len();
            next.get_subcommands().for_each(|inner| pending.insert(position, inner.clone()));
            continue;
        }
        writeln!(out, ".SS {}\n.nf", next.get_bin_name().unwrap_or_default())?;
        for line in next.render_help().to_string().lines() {
            writeln!(out, "\\&{}", line.replace('\\', "\\e").replace('-', "\\-"))?;
        }
        writeln!(out, ".fi")?;
    }
    Ok(writeln!(out, ".SH EXIT STATUS\n0 if done, 1 if it failed, 2 for wrong usage or configuration.")?)
}
