//! `propylon store`: backups, and the way from one back end to another.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Subcommand;

use super::{ConfigFile, Failure, private_file};
use crate::config::{Config, Faults, Source};
use crate::runtime::{Readiness, Setup};
use crate::store::{Backend, Backup};

#[derive(Subcommand)]
pub enum Command {
    /// Write the users, groups, identities, locks and hashed tokens. An embedded store's gateway must be stopped
    Export {
        #[command(flatten)]
        config: ConfigFile,
        /// Where to write, for its owner alone to read; standard output if left out
        file: Option<PathBuf>,
    },
    /// Add an export's objects to a store. Those that are there already are kept
    Import {
        #[command(flatten)]
        config: ConfigFile,
        file: PathBuf,
        /// Leave tokens out, so that none comes back that was revoked after the export
        #[arg(long)]
        without_tokens: bool,
    },
}

pub async fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Export { config, file } => {
            let store = open(&config.config).await?;
            let count = match file {
                Some(path) => {
                    let mut content = Vec::new();
                    let count = store.export(&mut content).await?;
                    private_file::replace(&path, &content)?;
                    count
                }
                None => {
                    let mut out = BufWriter::new(std::io::stdout());
                    let count = store.export(&mut out).await?;
                    out.flush()?;
                    count
                }
            };
            eprintln!("Exported {count} objects.");
        }
        Command::Import { config, file, without_tokens } => {
            let mut faults = Faults::default();
            let content = Source::file("", file.clone()).read(&mut faults);
            let text = content.as_ref().and_then(|content| content.text(&mut faults)).ok_or(faults)?;
            let backup =
                Backup::read(text.as_bytes()).map_err(|error| format!("{}: {error}", file.display()))?;
            let imported = open(&config.config).await?.import(backup, !without_tokens).await?;
            eprintln!(
                "Imported {} objects, and left out {} that were there already, expired or unwanted.",
                imported.created, imported.skipped
            );
        }
    }
    Ok(())
}

async fn open(file: &Path) -> Result<Backend, Failure> {
    let mut faults = Faults::default();
    let config = Config::load(file, &mut faults).ok_or_else(|| Failure::invalid(file, &faults))?;
    let mut setup = Setup::new(
        config.folder.clone(),
        faults,
        Arc::default(),
        Readiness::new(config.upstream.max_staleness.0),
    );
    let section = setup.faults.check("store", config.store.as_ref().ok_or("is required"));
    let store =
        section.and_then(|section| Backend::new(section, &mut setup)).filter(|_| setup.faults.is_empty());
    let store = store.ok_or_else(|| Failure::invalid(file, &setup.faults))?;
    store.open().await?;
    Ok(store)
}
