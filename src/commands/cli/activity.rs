//! `propylon activity` prints what people did, a page at a time, from a gateway's archive of audit events.

use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::Failure;
use super::archive::{time_cell, time_or_age, user_cell, with_query};
use super::print::{self, cell};
use super::remote::{Options, Output, Remote, path_of};
use crate::base::model::explanation::{ACTIVITIES, GROUP, VERSION};

const HEADINGS: [&str; 10] =
    ["Time", "User", "Cluster", "Type", "Verb", "Resource", "Namespace", "Name", "Outcome", "Detail"];

#[derive(Args)]
pub struct Activity {
    /// Only what this user did, or what was done as them
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// From this long ago, as in 90m or 7d, or from this time
    #[arg(long, default_value = "24h", value_name = "WHEN", value_parser = time_or_age)]
    since: String,
    /// Up to this long ago, or up to this time
    #[arg(long, value_name = "WHEN", value_parser = time_or_age)]
    until: Option<String>,
    /// Only at this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Only in this namespace
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Only for this resource, as in secrets or pods/exec
    #[arg(long, value_name = "NAME")]
    resource: Option<String>,
    /// Only with this verb, as in delete
    #[arg(long)]
    verb: Option<String>,
    /// Only what ended this way
    #[arg(long, ignore_case = true)]
    outcome: Option<Outcome>,
    /// Show reads too
    #[arg(long)]
    reads: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Outcome {
    Allowed,
    Refused,
    Failed,
}

pub async fn run(asked: Activity) -> Result<(), Failure> {
    let remote = Remote::connect(&asked.options)?.patient();
    let outcome = asked.outcome.map(|outcome| format!("{outcome:?}"));
    let target = with_query(
        path_of(GROUP, ACTIVITIES, None),
        &[
            ("user", asked.user.as_deref()),
            ("since", Some(asked.since.as_str())),
            ("until", asked.until.as_deref()),
            ("cluster", asked.cluster.as_deref()),
            ("namespace", asked.namespace.as_deref()),
            ("resource", asked.resource.as_deref()),
            ("verb", asked.verb.as_deref()),
            ("outcome", outcome.as_deref()),
            ("reads", asked.reads.then_some("true")),
        ],
    );
    print::unless_closed(print_pages(&remote, &target, asked.options.output).await)
}

async fn print_pages(remote: &Remote, target: &str, output: Output) -> Result<(), Failure> {
    let opening = format!(r#"{{"apiVersion":"{GROUP}/{VERSION}","kind":"ActivityList","items":["#);
    let (mut next, mut has_begun) = (None::<String>, false);
    loop {
        let target = with_query(target.to_owned(), &[("continue", next.as_deref())]);
        let page = remote.fetch(&target, "application/json").await?.success()?;
        let items = print::items_of(&page);
        if !items.as_slice().is_empty() {
            match output {
                Output::Text => {
                    let table = print::table_of(&HEADINGS, items.map(row));
                    print::lines(table.into_iter().skip(usize::from(has_begun)))?;
                }
                Output::Json => {
                    let texts: Vec<_> = items.map(|item| print::escape_json(&item.to_string())).collect();
                    print::exactly(if has_begun { "," } else { opening.as_str() })?;
                    print::exactly(&format!("\n{}", texts.join(",\n")))?;
                }
            }
            has_begun = true;
        }
        next = Some(cell(&page, "/metadata/continue")).filter(|token| !token.is_empty());
        if next.is_none() {
            break;
        }
    }
    match (output, has_begun) {
        (Output::Text, true) => Ok(()),
        (Output::Text, false) => print::exactly("There is no activity.\n"),
        (Output::Json, true) => print::exactly("\n]}\n"),
        (Output::Json, false) => print::exactly(&format!("{opening}]}}\n")),
    }
}

fn row(item: &Value) -> Value {
    let text = |field: &str| cell(&item["spec"], &format!("/{field}"));
    let led = |lead: &str, text: String| if text.is_empty() { text } else { format!("{lead}{text}") };
    let resource = text("resource");
    let (resource, subresource) = resource.split_at(resource.find('/').unwrap_or(resource.len()));
    let target = format!("{resource}{}{subresource}", led(".", text("apiGroup")));
    json!([
        time_cell(item, "/spec/time"),
        user_cell(item),
        text("cluster"),
        text("type"),
        text("verb"),
        if resource.is_empty() { text("path") } else { target },
        text("namespace"),
        text("object"),
        format!("{}{}", text("outcome"), led(" ", text("code"))),
        format!("{} {}", led("recording ", text("recording")), text("message")).trim(),
    ])
}
