//! `propylon access` asks for access that ends, and answers those who ask.

use std::time::{Duration, Instant};

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use http::{Request, StatusCode};
use serde_json::{Value, json};

use super::Failure;
use super::print::{self, Columns};
use super::remote::{Options, Output, Remote, path_of, printable};
use super::user::duration;
use crate::base::model::explanation::GROUP;

const OFFERS: &str = "accessoffers";
const REQUESTS: &str = "accessrequests";
const ANSWERS: &str = "accessanswers";
const POLL: Duration = Duration::from_millis(500);
/// A wait ends once the gateway has given no answer for this long.
const LONGEST_OUTAGE: Duration = Duration::from_secs(3600);
/// Without `--all`, this many of one's own past requests are shown.
const RECENT: usize = 10;

const OFFER: Columns = &[
    ("Name", "/metadata/name"),
    ("Group", "/spec/group"),
    ("Clusters", "/spec/clusters"),
    ("Longest", "/spec/maxDuration"),
    ("Approvals", "/approvals"),
    ("Description", "/spec/description"),
];
const REQUEST: Columns = &[
    ("Name", "/metadata/name"),
    ("User", "/status/user"),
    ("Offer", "/spec/offer"),
    ("For", "/spec/for"),
    ("State", "/status/state"),
    ("Until", "/until"),
    ("Reason", "/spec/reason"),
];

#[derive(Subcommand)]
pub enum Command {
    /// Ask for an offer's access. Its time runs from the approval
    Request {
        offer: String,
        /// How long, as in 30m or 1h; by default an hour, or the offer's limit if that is less
        #[arg(long = "for", value_name = "DURATION", value_parser = duration)]
        length: Option<String>,
        /// Shown to the approvers
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// Wait for the answer, and fail unless it grants the access. The wait outlasts outages
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Show your offers, your requests, and those that wait for your answer
    List {
        /// Also show every past request that you may see
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Approve someone's request
    Approve(Verdict),
    /// Deny someone's request
    Deny(Verdict),
    /// End access early, or withdraw your request
    End(Verdict),
}

#[derive(Args)]
pub struct Verdict {
    /// The request's name, as listed
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    name: String,
    /// Kept with the request, and shown to the person who asked
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub async fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Request { offer, length, reason, wait, options } => {
            let mut spec = json!({"offer": offer, "reason": reason});
            if let Some(length) = length {
                spec["for"] = length.into();
            }
            request(spec, wait, &options).await
        }
        Command::List { all, options } => list(all, &options).await,
        Command::Approve(verdict) => answer("Approve", verdict).await,
        Command::Deny(verdict) => answer("Deny", verdict).await,
        Command::End(verdict) => answer("End", verdict).await,
    }
}

async fn request(spec: Value, waits: bool, options: &Options) -> Result<(), Failure> {
    let remote = Remote::connect(options)?;
    let mut request = remote.create(&path_of(GROUP, REQUESTS, None), &json!({"spec": spec})).await?;
    let name = print::cell(&request, "/metadata/name");
    if waits && state_of(&request) == "Pending" {
        eprintln!("{}", printable(&summary(&name, &request["status"])));
        request = settled(&remote, &name).await?;
    }
    let said = summary(&name, &request["status"]);
    if matches!(state_of(&request), "Pending" | "Approved") {
        return print::result(options, &request, &said);
    }
    if options.output == Output::Json {
        print::json(&request)?;
    }
    Err(printable(&said).into())
}

/// Polls, since any replica can then answer, whatever has become of the one that took the request.
async fn settled(remote: &Remote, name: &str) -> Result<Value, Failure> {
    let (path, mut outage) = (path_of(GROUP, REQUESTS, Some(name)), None);
    loop {
        tokio::time::sleep(POLL).await;
        let cause = match remote.raw(Request::get(path.as_str()).body(Vec::new())?).await {
            Ok(answer)
                if answer.status.is_server_error() || answer.status == StatusCode::TOO_MANY_REQUESTS =>
            {
                answer.message()
            }
            Ok(answer) => {
                let request = answer.success()?;
                if state_of(&request) != "Pending" {
                    return Ok(request);
                }
                outage = None;
                continue;
            }
            Err(failure) => failure.message(),
        };
        let since = outage.get_or_insert_with(|| {
            eprintln!("warning: still waiting, though the gateway gives no answer: {}", printable(&cause));
            Instant::now()
        });
        if since.elapsed() > LONGEST_OUTAGE {
            return Err(printable(&format!("{cause}; `propylon access list` will show the answer")).into());
        }
    }
}

async fn answer(answer: &str, Verdict { name, note, options }: Verdict) -> Result<(), Failure> {
    let sent = json!({"spec": {"request": name, "answer": answer, "note": note.unwrap_or_default()}});
    let reply = Remote::connect(&options)?.create(&path_of(GROUP, ANSWERS, None), &sent).await?;
    print::result(&options, &reply, &summary(&name, &reply["status"]))
}

fn state_of(request: &Value) -> &str {
    request["status"]["state"].as_str().unwrap_or_default()
}

/// Says in one line where a request stands.
fn summary(name: &str, status: &Value) -> String {
    let text = |pointer: &str| print::cell(status, pointer);
    let part = |lead: &str, text: String| if text.is_empty() { text } else { format!("{lead}{text}") };
    let last = status["answers"].as_array().and_then(|answers| answers.last()).unwrap_or(&Value::Null);
    let [by, note] = ["/user", "/note"].map(|pointer| print::cell(last, pointer));
    let stands = match text("/state").as_str() {
        "Pending" => format!(
            "waits for approval until {}. An approver can run `propylon access approve {name}`.",
            text("/lapses")
        ),
        "Approved" => format!(
            "is approved. {} is in the group {}{} until {}.{}",
            text("/user"),
            text("/group"),
            part(" at ", text("/clusters")),
            text("/expires"),
            part(" Note: ", note)
        ),
        "Denied" => format!("was denied{}.{}", part(" by ", by), part(" Note: ", note)),
        "Ended" => format!("was ended{}{}", part(" by ", text("/endedBy")), part(": ", text("/endReason"))),
        "Lapsed" => "has lapsed, since it was not answered in time.".to_owned(),
        "Expired" => "has expired.".to_owned(),
        other => format!("is {other}."),
    };
    format!("The request {name} {stands}")
}

async fn list(shows_all: bool, options: &Options) -> Result<(), Failure> {
    let remote = Remote::connect(options)?;
    let fetch = async |resource: &str| -> Result<Value, Failure> {
        remote.fetch(&path_of(GROUP, resource, None), "application/json").await?.success()
    };
    let (offers, mut list) = (fetch(OFFERS).await?, fetch(REQUESTS).await?);
    if options.output == Output::Json {
        json_patch::merge(&mut list, &json!({"offers": offers["items"]}));
        return print::json(&list);
    }
    let offers: Vec<_> =
        print::items_of(&offers).filter(|offer| offer["status"]["eligible"] == true).map(offer_row).collect();
    let mut requests: Vec<_> = print::items_of(&list).map(request_row).collect();
    requests.sort_by_cached_key(|it| std::cmp::Reverse(print::cell(it, "/metadata/creationTimestamp")));
    let (mut own, mut waiting, mut others, mut recent) = (Vec::new(), Vec::new(), Vec::new(), 0..RECENT);
    for request in requests {
        let is_wanted = shows_all || matches!(state_of(&request), "Pending" | "Approved");
        if request["status"]["own"] == true {
            own.extend((is_wanted || recent.next().is_some()).then_some(request));
        } else if request["status"]["canAnswer"] == true {
            waiting.push(request);
        } else if is_wanted {
            others.push(request);
        }
    }
    let mut sections = vec![
        ("You may ask for:", OFFER, offers),
        ("Your requests:", REQUEST, own),
        ("Waiting for your answer:", REQUEST, waiting),
    ];
    sections.extend((!others.is_empty()).then_some(("Others' requests:", REQUEST, others)));
    let mut lines = Vec::new();
    for (title, columns, items) in sections {
        let body = if items.is_empty() { vec!["None.".to_owned()] } else { print::table(columns, &items) };
        lines.push(title.to_owned());
        lines.extend(body.iter().map(|line| format!("  {line}")).chain([String::new()]));
    }
    lines.pop();
    print::lines(lines)
}

fn offer_row(offer: &Value) -> Value {
    let spec = &offer["spec"];
    let approvals = if spec["selfApproved"] == true { json!("self") } else { spec["approvals"].clone() };
    json!({"metadata": offer["metadata"], "spec": spec, "approvals": approvals})
}

/// Adds the time at which the request's state ends, or ended.
fn request_row(request: &Value) -> Value {
    let status = &request["status"];
    let until = match state_of(request) {
        "Pending" => &status["lapses"],
        "Approved" | "Expired" => &status["expires"],
        _ => &status["ended"],
    };
    json!({"metadata": request["metadata"], "spec": request["spec"], "status": status, "until": until})
}
