//! `propylon group` manages the stored groups through a gateway's API.

use clap::{Args, Subcommand};
use http::header::DATE;
use http::{Method, StatusCode};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::{Value, json};

use super::remote::{Options, Remote, path_of};
use super::user::duration;
use super::{Failure, print};
use crate::base::config::Interval;
use crate::base::model::stored::{USER_GROUP, object_name};
use crate::base::model::{membership, unix_now};

const GROUPS: &str = "groups";
/// A sign-in can change a group at the same moment.
const ATTEMPTS: usize = 5;

#[derive(Subcommand)]
pub enum Command {
    /// Show the groups and their members
    List(Options),
    /// Make a group, perhaps with members
    Create {
        name: String,
        users: Vec<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Put users in a group
    Add {
        #[command(flatten)]
        members: Members,
        /// How long, as in 30m or 1h; without it, for good
        #[arg(long = "for", value_name = "DURATION", value_parser = duration)]
        length: Option<String>,
    },
    /// Take users out of a group. A provider that names it puts them back
    Remove(Members),
    /// Remove a group
    Delete {
        name: String,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(Args)]
pub struct Members {
    name: String,
    #[arg(required = true)]
    users: Vec<String>,
    #[command(flatten)]
    options: Options,
}

pub async fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::List(options) => {
            print::list(&options, &path_of(USER_GROUP, GROUPS, None), None, "There is no group.").await
        }
        Command::Create { name, users, options } => {
            let group = json!({"metadata": {"name": object_name(&name)}, "users": users});
            let created =
                Remote::connect(&options)?.create(&path_of(USER_GROUP, GROUPS, None), &group).await?;
            print::result(&options, &created, &format!("Created the group {name}."))
        }
        Command::Add { members, length } => change(members, true, length).await,
        Command::Remove(members) => change(members, false, None).await,
        Command::Delete { name, options } => {
            let status = Remote::connect(&options)?.delete(&group_path(&name)).await?;
            print::result(&options, &status, &format!("Deleted the group {name}."))
        }
    }
}

fn group_path(name: &str) -> String {
    path_of(USER_GROUP, GROUPS, Some(&object_name(name)))
}

/// Returns when a membership of this length ends, by the gateway's clock.
async fn end_after(length: String, remote: &Remote, path: &str) -> Result<Timestamp, Failure> {
    let answer = remote.fetch(path, print::AS_TABLE).await?;
    let date =
        answer.headers.get(DATE).and_then(|date| DateTimeParser::new().parse_timestamp(date.as_bytes()).ok());
    let table = answer.success()?;
    // Any other server would store the annotation, and keep the member for good.
    if !table["columnDefinitions"].as_array().into_iter().flatten().any(|it| it["name"] == membership::COLUMN)
    {
        return Err("this server does not end memberships; --for needs a newer gateway with sign-in".into());
    }
    let now = date.map_or_else(unix_now, Timestamp::as_second);
    Ok(Timestamp::from_second(now + Interval::try_from(Value::from(length))?.whole_seconds())?)
}

async fn change(members: Members, are_members: bool, length: Option<String>) -> Result<(), Failure> {
    let Members { name, users, options } = members;
    let (remote, path) = (Remote::connect(&options)?, group_path(&name));
    let end = match length {
        Some(length) => Some(end_after(length, &remote, &path).await?),
        None => None,
    };
    let mut attempts = 1..ATTEMPTS;
    loop {
        let mut group = remote.fetch(&path, "application/json").await?.success()?;
        let mut members: Vec<String> = membership::users_in(&group).ok_or_else(|| {
            format!("the users of {name} are not a list of names; mend them with kubectl edit")
        })?;
        // A mistyped name must not pass for a removal.
        if let Some(stranger) = users.iter().find(|user| !are_members && !members.contains(user)) {
            return Err(format!("{stranger} is not in {name}; nothing was changed").into());
        }
        let before = membership::ends_in(&group)
            .map_err(|why| format!("the annotation {} of {name} {why}", membership::EXPIRES))?;
        let is_permanent = |user: &&String| members.contains(user) && !before.contains_key(*user);
        if let Some(user) = users.iter().find(is_permanent).filter(|_| end.is_some()) {
            return Err(
                format!("{user} is in {name} for good; remove them first. Nothing was changed").into()
            );
        }
        let mut ends = before.clone();
        ends.retain(|user, _| !users.contains(user));
        ends.extend(users.iter().filter_map(|user| Some((user.clone(), end?))));
        if ends != before {
            json_patch::merge(&mut group, &membership::patch(&ends));
        }
        members.retain(|member| !users.contains(member));
        members.extend(users.iter().filter(|_| are_members).cloned());
        json_patch::merge(&mut group, &Value::from_iter([("users", members.clone())]));
        let answer = remote.send(Method::PUT, &path, Some(&group)).await?;
        if answer.status != StatusCode::CONFLICT || attempts.next().is_none() {
            let stay = end.map(|end| format!(" The membership of {} ends at {end}.", users.join(", ")));
            let text = format!("{name} now has {} members.{}", members.len(), stay.unwrap_or_default());
            return print::result(&options, &answer.success()?, &text);
        }
    }
}
