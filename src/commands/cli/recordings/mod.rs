//! `propylon recordings` lists, searches, prints, plays and verifies the recordings in a gateway's archive.

mod cast;
mod filter;
mod play;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use http::StatusCode;
use serde_json::{Value, json};

use super::Failure;
use super::archive::{time_cell, time_or_age, user_cell, with_query};
use super::print::{self, cell};
use super::remote::{Options, Output, Remote, path_of, selecting};
use crate::base::model::explanation::GROUP;
use crate::base::model::recording::RECORDINGS;
use crate::commands::shell;

const LISTED: [&str; 8] = ["Name", "Started", "User", "Cluster", "Pod", "Type", "State", "Command"];
const FOUND: [&str; 7] = ["Name", "Time", "At", "User", "Cluster", "Pod", "Line"];
const NONE: &str = "There is no recording.";
const JSON: &str = "application/json";
/// A table shows this many characters of a command.
const LONGEST_COMMAND: usize = 80;

#[derive(Subcommand)]
pub enum Command {
    /// Show the recorded shells, oldest first
    List {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        options: Options,
    },
    /// Find text in recordings, in either case and without escape sequences
    Search {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        text: String,
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        options: Options,
    },
    /// Print a recording as asciicast v2
    Get {
        /// The recording's name, as listed
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        name: String,
        // An asciicast is JSON, whichever output is asked for.
        #[command(flatten)]
        options: Options,
    },
    /// Replay a recording here, with only the escape sequences that draw
    Play(play::Play),
    /// Check that recordings are as they were written, and print their last hashes. It fails unless each is
    /// intact
    Verify {
        /// With no name, all that the flags select are checked
        #[arg(
            value_name = "NAME",
            value_parser = NonEmptyStringValueParser::new(),
            conflicts_with_all = ["user", "cluster", "namespace", "pod", "since", "until"]
        )]
        names: Vec<String>,
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(Args)]
pub struct Selection {
    /// Only this user's
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only those at this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Only those in this namespace
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Only those in this pod
    #[arg(long, value_name = "NAME")]
    pod: Option<String>,
    /// Only those that started since this long ago, as in 90m or 7d, or since this time
    #[arg(long, value_name = "WHEN", value_parser = time_or_age)]
    since: Option<String>,
    /// Only those that started before this long ago, or before this time
    #[arg(long, value_name = "WHEN", value_parser = time_or_age)]
    until: Option<String>,
}

impl Selection {
    async fn fetch(&self, remote: &Remote, search: Option<&str>) -> Result<Value, Failure> {
        let fields = [
            ("spec.user", &self.user),
            ("spec.cluster", &self.cluster),
            ("spec.namespace", &self.namespace),
            ("spec.pod", &self.pod),
        ];
        let terms: Vec<_> =
            fields.into_iter().filter_map(|(field, value)| Some((field, value.as_deref()?))).collect();
        let query = [("since", self.since.as_deref()), ("until", self.until.as_deref()), ("search", search)];
        let target = with_query(selecting(&path_of(GROUP, RECORDINGS, None), &terms), &query);
        remote.fetch(&target, JSON).await?.success()
    }
}

pub async fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::List { selection, options } => {
            let list = selection.fetch(&Remote::connect(&options)?.patient(), None).await?;
            show(&options, &list, &LISTED, print::items_of(&list).map(listed).collect(), NONE)
        }
        Command::Search { text, selection, options } => {
            let list = selection.fetch(&Remote::connect(&options)?.patient(), Some(text.as_str())).await?;
            let rows = print::items_of(&list).flat_map(found).collect();
            show(&options, &list, &FOUND, rows, "No recording holds that text.")
        }
        Command::Get { name, options } => {
            let remote = Remote::connect(&options)?.patient();
            let write = |lines: &str| print::exactly(&print::escape_json(lines));
            print::unless_closed(cast::read(&remote, &name, write).await)
        }
        Command::Play(arguments) => print::unless_closed(play::play(arguments).await),
        Command::Verify { names, selection, options } => verify(names, &selection, &options).await,
    }
}

fn show(
    options: &Options,
    list: &Value,
    headings: &[&str],
    rows: Vec<Value>,
    when_empty: &str,
) -> Result<(), Failure> {
    print::unless_closed(if options.output == Output::Json || rows.is_empty() {
        print::result(options, list, when_empty)
    } else {
        print::lines(print::table_of(headings, rows))
    })
}

fn listed(item: &Value) -> Value {
    let exit = item["status"]["exitCode"].as_i64().map(|code| format!(" (exit {code})")).unwrap_or_default();
    json!([
        cell(item, "/metadata/name"),
        time_cell(item, "/spec/started"),
        user_cell(item),
        cell(item, "/spec/cluster"),
        pod_cell(item),
        cell(item, "/spec/type"),
        format!("{}{exit}", cell(item, "/status/phase")),
        command_cell(item),
    ])
}

/// Gives a row for each match. A recording without one has the text in its command.
fn found(item: &Value) -> Vec<Value> {
    let row = |time: String, at: String, line: String| {
        let (name, cluster) = (cell(item, "/metadata/name"), cell(item, "/spec/cluster"));
        json!([name, time, at, user_cell(item), cluster, pod_cell(item), line])
    };
    let of_match = |one: &Value| {
        let at = format!("{:.1}s", one["seconds"].as_f64().unwrap_or_default());
        row(time_cell(one, "/time"), at, cell(one, "/line"))
    };
    match item["matches"].as_array() {
        Some(matches) if !matches.is_empty() => matches.iter().map(of_match).collect(),
        _ => vec![row(time_cell(item, "/spec/started"), String::new(), command_cell(item))],
    }
}

fn pod_cell(item: &Value) -> String {
    format!("{}/{}", cell(item, "/spec/namespace"), cell(item, "/spec/pod"))
}

fn command_cell(item: &Value) -> String {
    let words = item["spec"]["command"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let line = words.map(shell::quote).collect::<Vec<_>>().join(" ");
    if line.chars().count() > LONGEST_COMMAND { format!("{line:.LONGEST_COMMAND$}...") } else { line }
}

async fn verify(mut names: Vec<String>, selection: &Selection, options: &Options) -> Result<(), Failure> {
    let remote = Remote::connect(options)?.patient();
    if names.is_empty() {
        let list = selection.fetch(&remote, None).await?;
        names.extend(print::items_of(&list).map(|item| cell(item, "/metadata/name")));
    }
    let mut verdicts = Vec::new();
    for name in &names {
        let target = path_of(GROUP, RECORDINGS, Some(name.as_str())) + "?format=verification";
        let answer = remote.fetch(&target, JSON).await?;
        let (words, verdict) = if answer.status == StatusCode::OK {
            (verdict_words(&answer.body), answer.body)
        } else {
            let why = answer.message();
            (format!("NOT CHECKED: {why}"), json!({"name": name, "isIntact": false, "problem": why}))
        };
        if options.output == Output::Text {
            print::lines([format!("{name}: {words}")])?;
        }
        verdicts.push(verdict);
    }
    if options.output == Output::Json || names.is_empty() {
        print::result(options, &json!({"apiVersion": "v1", "kind": "List", "items": verdicts}), NONE)?;
    }
    match verdicts.iter().filter(|verdict| verdict["isIntact"] != true).count() {
        0 => Ok(()),
        failed => Err(format!("{failed} of {} recordings could not be verified", names.len()).into()),
    }
}

fn verdict_words(verdict: &Value) -> String {
    if verdict["isIntact"] != true {
        return format!("NOT INTACT: {}", cell(verdict, "/problem"));
    }
    let extent = match verdict["phase"].as_str() {
        Some("Cut") => " up to where it was cut",
        Some("Running") => " so far (still running)",
        _ => "",
    };
    let count = verdict["segments"].as_u64().unwrap_or_default();
    let plural = if count == 1 { "" } else { "s" };
    format!("intact{extent}, {count} segment{plural}, SHA-256 {}", cell(verdict, "/sha256"))
}
