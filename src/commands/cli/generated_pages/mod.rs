//! This test makes the reference pages from the code, so that they cannot drift from it.

mod commands;
mod configuration;
mod metrics;

use std::path::Path;

use clap::CommandFactory;

use super::{Cli, reference};

const VARIABLE: &str = "PROPYLON_WRITE_DOCS";
/// What stands above this line of a page is written, and stays.
const MARKER: &str = "<!-- The rest is generated. -->\n";

#[test]
fn the_pages_say_what_the_code_does() {
    let mut stale = Vec::new();
    for (name, generated) in [
        ("docs/configuration.md", configuration::render(reference::json_schema().as_value())),
        ("docs/commands.md", commands::render(Cli::command())),
        ("docs/metrics.md", metrics::render()),
    ] {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
        let page = std::fs::read_to_string(&file).unwrap().replace("\r\n", "\n");
        let (head, rest) = page.split_once(MARKER).unwrap_or_else(|| panic!("{name} lacks {MARKER}"));
        if rest == generated {
            continue;
        }
        if std::env::var_os(VARIABLE).is_some() {
            std::fs::write(file, [head, MARKER, &generated].concat()).unwrap();
        } else {
            stale.push(name);
        }
    }
    assert!(
        stale.is_empty(),
        "{stale:?} differ from the code; run `{VARIABLE}=1 cargo test --lib generated_pages`"
    );
}

/// Returns a table with a blank line before it, or nothing if it has no rows.
fn table<const N: usize>(columns: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| cell.replace('\n', " ").replace('|', "\\|")).join(" | "))
    };
    let body: String = rows.into_iter().map(line).collect();
    if body.is_empty() {
        body
    } else {
        format!("\n| {} |\n|{}\n{body}", columns.join(" | "), "---|".repeat(N))
    }
}

/// Returns the items as code, with commas between them.
fn listed(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    items.into_iter().map(|item| format!("`{item}`")).collect::<Vec<_>>().join(", ")
}
