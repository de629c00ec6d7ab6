//! `propylon token` mints, lists and revokes OAuth tokens through a gateway's API.

use std::io::Write;

use clap::builder::NonEmptyStringValueParser;
use clap::{Subcommand, ValueEnum};
use http::{Method, StatusCode};
use serde_json::json;

use super::remote::{KubeconfigOptions, Options, Output, Remote, path_of, printable};
use super::token_kubeconfig::Gateway;
use super::user::duration;
use super::{Failure, print};
use crate::base::model::explanation::{GROUP, ROBOT_TOKENS, TOKEN_REQUESTS};
use crate::base::model::stored::{ACCESS_TOKENS, OAUTH_GROUP, token_object_name};

#[derive(Subcommand)]
pub enum Command {
    /// Mint a token, which is no wider than yours and ends with it at the latest. It is printed once
    Create {
        /// What it may do, as in user:info or role:view:NAMESPACE; may be repeated. By default, what yours may
        #[arg(long = "scope", value_name = "SCOPE", value_delimiter = ',')]
        scopes: Vec<String>,
        /// Make it good at this cluster alone; may be repeated. By default, wherever yours is
        #[arg(long = "cluster", value_name = "NAME", value_delimiter = ',')]
        clusters: Vec<String>,
        /// How long it lasts, as in 30m or 720h. By default oauth.accessTokenMaxAge, but 30 days for a robot
        /// and an hour for an agent
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        ttl: Option<String>,
        /// Make it for the user system:robot:NAME instead, to outlive yours
        #[arg(long, value_name = "NAME")]
        robot: Option<String>,
        /// Make it for an AI agent: read-only but for its role: scopes, with Secrets masked, for an hour by default
        #[arg(long, value_name = "NAME", conflicts_with = "robot", value_parser = NonEmptyStringValueParser::new())]
        agent: Option<String>,
        /// Let the agent read in this namespace alone; may be repeated. By default, wherever you may
        #[arg(short, long = "namespace", value_name = "NAME", value_delimiter = ',', requires = "agent")]
        namespaces: Vec<String>,
        /// Shown in lists
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        #[command(flatten)]
        kubeconfig: KubeconfigOptions,
        /// How to print the token
        #[arg(short, long, default_value = "text", value_name = "FORMAT")]
        output: Form,
    },
    /// Show your tokens
    List {
        /// Show everyone's
        #[arg(long)]
        all: bool,
        /// Show this user's
        #[arg(long, value_name = "NAME", conflicts_with = "all")]
        user: Option<String>,
        /// Show the robots' tokens that this user minted
        #[arg(long, value_name = "NAME", conflicts_with_all = ["all", "user"])]
        creator: Option<String>,
        #[command(flatten)]
        options: Options,
    },
    /// End a token, and all that were minted from it
    Revoke {
        /// Its name as listed, or the token itself
        name: String,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Form {
    Text,
    Json,
    Kubeconfig,
}

pub async fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Create {
            scopes,
            clusters,
            ttl,
            robot,
            agent,
            namespaces,
            description,
            kubeconfig,
            output,
        } => {
            let options = Options {
                kubeconfig,
                output: if output == Form::Json { Output::Json } else { Output::Text },
            };
            let remote = Remote::connect(&options)?;
            let gateway = if output == Form::Kubeconfig { Some(Gateway::of(&remote).await?) } else { None };
            let path =
                path_of(GROUP, if robot.is_some() { ROBOT_TOKENS } else { TOKEN_REQUESTS }, robot.as_deref());
            let mut spec =
                json!({"scopes": scopes, "ttl": ttl, "description": description.unwrap_or_default()});
            // An older gateway refuses a field that it does not know.
            if !clusters.is_empty() {
                spec["clusters"] = clusters.into();
            }
            if let Some(agent) = &agent {
                json_patch::merge(&mut spec, &json!({"agent": agent, "namespaces": namespaces}));
            }
            let request = json!({"metadata": {"name": robot}, "spec": spec});
            let answer = remote.send(Method::POST, &path, Some(&request)).await?;
            // No binding would help, whatever the refusal suggests.
            if answer.status == StatusCode::FORBIDDEN
                && answer.message().contains(&format!("cannot create resource \"{TOKEN_REQUESTS}\""))
            {
                return Err("a token can be minted only from another; sign in first with `propylon login`, without --cert".into());
            }
            let minted = answer.success()?;
            let text = |pointer| {
                printable(minted.pointer(pointer).and_then(|value| value.as_str()).unwrap_or_default())
            };
            let holder =
                agent.map(|agent| format!(", for the agent {},", printable(&agent))).unwrap_or_default();
            eprintln!(
                "This token of {}{holder} lasts until {}. Lists show it as {}.",
                text("/status/user"),
                text("/status/expires"),
                text("/metadata/name")
            );
            if let Some(clusters) = minted["status"]["clusters"].as_array() {
                let names: Vec<_> = clusters.iter().filter_map(|name| name.as_str()).collect();
                eprintln!("It is good only at: {}.", printable(&names.join(", ")));
            }
            let Some(gateway) = gateway else {
                return print::result(&options, &minted, &text("/status/token"));
            };
            let yaml = gateway.kubeconfig(&minted["status"], namespaces.first().map(String::as_str))?;
            Ok(writeln!(std::io::stdout(), "{}", yaml.trim_end())?)
        }
        Command::List { all, user, creator, options } => {
            let only = [("userName", &user), ("creator", &creator)]
                .into_iter()
                .find_map(|(field, name)| Some((field, name.as_deref()?)));
            let resource = if all || only.is_some() { ACCESS_TOKENS } else { "useroauthaccesstokens" };
            print::list(&options, &path_of(OAUTH_GROUP, resource, None), only, "There is no token.").await
        }
        Command::Revoke { name, options } => {
            let remote = Remote::connect(&options)?;
            let hashed = token_object_name(&name)
                .ok_or_else(|| Failure::Usage("a token and its name both start with sha256~".to_owned()))?;
            // The two look alike, and a token that works must not reach a path, and so a log.
            let is_token = Remote::connect_with(&options, &name)?.is_accepted().await?;
            let path = path_of(OAUTH_GROUP, ACCESS_TOKENS, Some(if is_token { &hashed } else { &name }));
            let answer = remote.send(Method::DELETE, &path, None).await?;
            if is_token && answer.status == StatusCode::FORBIDDEN {
                // Whoever holds a token may revoke it, with no further right.
                remote.revoke(&name).await?;
                return print::result(&options, &json!({"status": "Success"}), "Revoked the token.");
            }
            if answer.status == StatusCode::FORBIDDEN {
                let advice = "If it is your own token, copy its name from `propylon token list`.";
                return Err(format!("{}\n{advice}", answer.message()).into());
            }
            print::result(&options, &answer.success()?, "Revoked the token.")
        }
    }
}
