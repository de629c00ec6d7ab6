//! The command line is parsed here, and each command goes to the file of its name. Those that manage a
//! running gateway reach it through `remote`, and a [`Failure`] decides the exit code.

mod access;
mod action;
mod activity;
mod all_clusters;
mod archive;
mod bench;
mod cluster;
mod doctor;
#[cfg(test)]
mod generated_pages;
mod group;
mod guardrail;
mod home;
mod manifests;
mod objects;
mod person;
mod pki;
mod print;
mod private_file;
mod prompt;
mod recordings;
mod reference;
mod remote;
mod requests;
mod robot_tokens;
mod serve;
mod sign_in;
mod store;
mod streams;
mod suggest_role;
mod token;
mod token_kubeconfig;
mod user;
mod warnings;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use tokio::runtime::Builder;

use crate::base::config::Faults;
use crate::base::model::BoxError;
use crate::base::telemetry::logs;
use crate::commands::dev;

/// An authenticating gateway for Kubernetes and OpenShift API servers.
#[derive(Parser)]
#[command(name = "propylon", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// error, warn, info, debug or trace
    #[arg(long, global = true, env = "PROPYLON_LOG", default_value = "info", value_name = "LEVEL")]
    log_level: tracing::Level,
    /// How log lines are written to standard error
    #[arg(long, global = true, env = "PROPYLON_LOG_FORMAT", default_value = "human", value_name = "FORMAT")]
    log_format: logs::Format,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    Serve(ConfigFile),
    /// Validate a configuration and all that it names, without the network
    Check(ConfigFile),
    /// Sign in to a gateway, and add it to your kubeconfig
    Login(sign_in::Login),
    /// Revoke the token of a context that `login` made
    Logout(sign_in::ContextOptions),
    /// Give kubectl a token or certificate, signing in again if need be
    Credential(sign_in::Credential),
    /// Show the clusters behind a gateway
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Mint, list and revoke tokens
    #[command(subcommand)]
    Token(token::Command),
    /// Manage stored groups
    #[command(subcommand)]
    Group(group::Command),
    /// Ask for access that ends, and answer those who ask
    #[command(subcommand)]
    Access(requests::Command),
    /// Show the guardrails, and whom they stop
    #[command(subcommand)]
    Guardrail(guardrail::Command),
    /// Export or import the store
    #[command(subcommand)]
    Store(store::Command),
    /// Show why a request is allowed or refused
    Explain(access::Explain),
    /// List who may make a request
    WhoCan(access::WhoCan),
    /// List open watches, logs and shells, or end one
    #[command(subcommand)]
    Streams(streams::Command),
    /// List, search, play and verify recorded shells
    #[command(subcommand)]
    Recordings(recordings::Command),
    /// Show what people did, in time order
    Activity(activity::Activity),
    /// Print the least RBAC for what a user did, and the rights that they never used
    SuggestRole(suggest_role::SuggestRole),
    /// Manage stored users, and lock any user out
    #[command(subcommand)]
    User(user::Command),
    /// Try all that a configuration relies on, and say how to mend what is wrong
    Doctor(doctor::Doctor),
    /// Create, inspect and renew CAs and certificates, under kubeadm's file names
    #[command(subcommand)]
    Pki(pki::Command),
    /// Describe the configuration
    #[command(subcommand)]
    Config(reference::ConfigCommand),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, in roff
    Man,
    /// Print the objects and files that set a cluster up for the gateway
    #[command(subcommand)]
    Manifests(manifests::Command),
    /// Send a read-only load to a gateway, and report its latencies
    Bench(bench::Bench),
    /// Run a complete local set-up, and print commands to try
    Dev(dev::Options),
}

#[derive(Args)]
pub struct ConfigFile {
    /// The gateway's configuration
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

/// This says why a command did not succeed.
enum Failure {
    /// The usage or the configuration is wrong, and the exit code is 2.
    Usage(String),
    /// Something else went wrong, and the exit code is 1.
    Failed(BoxError),
}

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl Failure {
    fn message(&self) -> String {
        match self {
            Self::Usage(message) => message.clone(),
            Self::Failed(error) => crate::base::model::error_chain(&**error),
        }
    }

    /// Runs `read`, and takes the faults that stop it for wrong usage.
    fn from_faults<T>(read: impl FnOnce(&mut Faults) -> Option<T>) -> Result<T, Self> {
        let mut faults = Faults::default();
        read(&mut faults).ok_or_else(|| Self::Usage(faults.to_string()))
    }

    fn invalid(file: &std::path::Path, faults: &Faults) -> Self {
        Self::listing(&format!("{} is not a valid configuration", file.display()), faults)
    }

    fn listing(heading: &str, faults: &Faults) -> Self {
        let lines: String = faults.iter().map(|fault| format!("\n  {fault}")).collect();
        Self::Usage(format!("{heading}:{lines}"))
    }
}

/// Runs the command that the process's arguments name, and gives its exit code.
pub fn run() -> ExitCode {
    let cli = Cli::parse();
    // The doctor's report says all that the gateway's parts would log.
    let is_quiet = matches!(cli.command, Command::Doctor(_)) && cli.log_level == tracing::Level::INFO;
    logs::init(if is_quiet { tracing::Level::ERROR } else { cli.log_level }, cli.log_format);
    // Some libraries take the process's default provider. An error means that one is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let Err(failure) = execute(cli.command) else { return ExitCode::SUCCESS };
    eprintln!("error: {}", failure.message());
    ExitCode::from(if matches!(failure, Failure::Usage(_)) { 2 } else { 1 })
}

fn execute(command: Command) -> Result<(), Failure> {
    // A gateway's requests run on its workers. With only mirrors and probes left here, one thread is enough,
    // and it is then the same thread that allocates their memory and gives it back.
    let is_gateway = matches!(command, Command::Serve(_));
    let runtime = if is_gateway { Builder::new_current_thread() } else { Builder::new_multi_thread() }
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Serve(file) => serve::serve(&file.config).await,
            Command::Check(file) => serve::check(&file.config),
            Command::Explain(arguments) => access::explain(arguments).await,
            Command::WhoCan(arguments) => access::who_can(arguments).await,
            Command::Login(arguments) => sign_in::login(arguments).await,
            Command::Logout(arguments) => sign_in::logout(arguments).await,
            Command::Credential(arguments) => sign_in::credential(arguments).await,
            Command::Cluster(command) => cluster::run(command).await,
            Command::Token(command) => token::run(command).await,
            Command::Group(command) => group::run(command).await,
            Command::Access(command) => requests::run(command).await,
            Command::Guardrail(command) => guardrail::run(command).await,
            Command::Store(command) => store::run(command).await,
            Command::Streams(command) => streams::run(command).await,
            Command::Recordings(command) => recordings::run(command).await,
            Command::Activity(arguments) => activity::run(arguments).await,
            Command::SuggestRole(arguments) => suggest_role::run(arguments).await,
            Command::User(command) => user::run(command).await,
            Command::Doctor(arguments) => doctor::run(arguments).await,
            Command::Pki(command) => pki::run(command),
            Command::Config(reference::ConfigCommand::Schema) => reference::schema(),
            Command::Completions { shell } => reference::completions(shell, Cli::command()),
            Command::Man => reference::manual(Cli::command()),
            Command::Manifests(command) => manifests::run(command),
            Command::Bench(arguments) => bench::bench(arguments).await,
            Command::Dev(options) => dev::run(options).await.map_err(|error| {
                if error.is_usage() { Failure::Usage(error.to_string()) } else { error.into() }
            }),
        }
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    /// clap checks a subcommand only when it is used, and then by a panic.
    #[test]
    fn every_subcommand_is_well_formed() {
        Cli::command().debug_assert();
    }
}
