//! `--all-clusters` puts one question to each listed cluster. One that fails hides no other's answer.

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::cluster::{self, Cluster};
use super::remote::{Options, Output, Remote, printable};
use super::{Failure, print};

const AT_ONCE: usize = 16;

/// This holds each cluster's name with its answer, or with why it gave none.
pub struct Answers(Vec<(String, Result<Value, String>)>);

pub async fn ask(
    remote: &Remote,
    question: impl AsyncFn(&Remote) -> Result<Value, Failure>,
) -> Result<Answers, Failure> {
    let question = &question;
    let asked = cluster::list(remote).await?.into_iter().enumerate().map(|(place, cluster)| async move {
        let name = cluster.name.clone();
        let answer = match reach(remote, cluster).await {
            Ok(there) => question(&there).await,
            Err(failure) => Err(failure),
        };
        (place, (name, answer.map_err(|failure| failure.message())))
    });
    // In order, one slow cluster would keep the later ones from being asked.
    let mut answers: Vec<_> = stream::iter(asked).buffer_unordered(AT_ONCE).collect().await;
    answers.sort_by_key(|(place, _)| *place);
    Ok(Answers(answers.into_iter().map(|(_, answer)| answer).collect()))
}

pub async fn reach(remote: &Remote, Cluster { health, address, .. }: Cluster) -> Result<Remote, Failure> {
    // Without its discovery a resource would be taken as written, and the answer could be to another question.
    if health != "Up" {
        return Err(format!("the cluster is {health}; see `propylon cluster list -o json`").into());
    }
    let unknown = "a cluster's server name leads to no other; use a context of the gateway's own address";
    remote.beside(address.ok_or(unknown)?).await
}

impl Answers {
    /// Prints a row for each cluster. `cells` says whether the request is allowed, and why.
    pub fn print_rows(
        &self,
        options: &Options,
        cells: fn(&Value) -> Result<[String; 2], Failure>,
    ) -> Result<(), Failure> {
        let mut rows = Vec::new();
        for (name, answer) in &self.0 {
            let [allowed, why] = match answer {
                Ok(status) => cells(status)?,
                Err(why) => ["unknown".to_owned(), why.clone()],
            };
            rows.push(json!({"cells": [name, allowed, why.lines().next()]}));
        }
        let columns = json!([{"name": "Cluster"}, {"name": "Allowed"}, {"name": "Why"}]);
        self.print(options, print::aligned(&columns, &rows))
    }

    pub fn print_sections(
        &self,
        options: &Options,
        render: fn(&Value) -> Result<Vec<String>, Failure>,
    ) -> Result<(), Failure> {
        let mut lines = Vec::new();
        for (name, answer) in &self.0 {
            lines.push(format!("=== {name}"));
            match answer {
                Ok(status) => lines.extend(render(status)?),
                Err(why) => lines.extend(format!("No answer: {why}").lines().map(str::to_owned)),
            }
            lines.push(String::new());
        }
        lines.pop();
        self.print(options, lines)
    }

    /// Fails after printing if an answer is missing, so that no script takes the rest for the whole.
    fn print(&self, options: &Options, lines: Vec<String>) -> Result<(), Failure> {
        let items = self.0.iter().map(|(name, answer)| match answer {
            Ok(status) => json!({"cluster": name, "status": status}),
            Err(why) => json!({"cluster": name, "error": why}),
        });
        match options.output {
            Output::Json => print::json(&json!({"items": items.collect::<Vec<_>>()}))?,
            Output::Text => print::lines(lines)?,
        }
        let failed: Vec<_> =
            self.0.iter().filter(|(_, answer)| answer.is_err()).map(|(name, _)| name.as_str()).collect();
        if failed.is_empty() {
            return Ok(());
        }
        Err(printable(&format!("these clusters gave no answer: {}", failed.join(", "))).into())
    }
}
