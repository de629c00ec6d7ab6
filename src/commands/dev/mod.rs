//! `propylon dev` runs a gateway in front of a local control plane, an existing cluster or an echo server. It
//! makes the keys, sample users and kubeconfigs, and prints commands to try once they work.

mod control_plane;
mod echo;
mod error;
mod existing;
mod fleet;
mod folder;
mod gateway_config;
mod instructions;
mod kubeconfig;
mod pki;
mod port;
mod samples;
mod session;
mod tools;
mod wait;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use control_plane::{Children, ControlPlane};
pub use error::DevError;
use folder::Folder;
use instructions::Instructions;
use port::Reserved;
use samples::Samples;
use serde_json::Value;
use session::Session;
use time::OffsetDateTime;
use wait::until_ready;

use crate::cluster::ApiError;
use crate::gateway::server::{Server, Signals};

/// Whoever presses Ctrl-C does not want to wait for an open watch.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The folder for keys, kubeconfigs, data and logs; a second run reuses it. One run at a time can use it
    #[arg(long, value_name = "FOLDER", default_value = "certs-dev")]
    dir: PathBuf,
    /// The gateway's port on 127.0.0.1; 0 picks a free one. All other ports are free ones
    #[arg(long, default_value_t = 8443)]
    port: u16,
    /// Front this kubeconfig's cluster, changing nothing in it
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context of --kubeconfig to use, if not its current one
    #[arg(long, value_name = "NAME", requires = "kubeconfig")]
    context: Option<String>,
    /// Front the built-in upstream that echoes identities, even if a control plane is installed
    #[arg(long, conflicts_with = "kubeconfig")]
    echo: bool,
    /// Run this many local control planes behind the gateway, up to 5
    #[arg(
        long,
        value_name = "N",
        default_value_t = 1,
        value_parser = clap::value_parser!(u8).range(1..=5),
        conflicts_with_all = ["kubeconfig", "echo"]
    )]
    clusters: u8,
}

enum UpstreamKind {
    ControlPlane(ControlPlane),
    Existing { kubeconfig: PathBuf, context: Option<String> },
    Echo,
}

/// Runs until Ctrl-C or SIGTERM, and leaves no child behind however it ends.
pub async fn run(options: Options) -> Result<(), DevError> {
    let mut signals = Signals::new().map_err(DevError::system("listen for signals"))?;
    let folder = Folder::open(&options.dir)?;
    // These are held out here, so that a signal during start-up finds what has been started so far.
    let (mut children, mut gateway) = (Children::default(), None);
    let outcome = tokio::select! {
        outcome = serve(options, &folder, &mut children, &mut gateway) => outcome,
        () = signals.terminated() => Ok(()),
    };
    if let Some(gateway) = gateway {
        let _ = tokio::time::timeout(DRAIN_LIMIT, gateway.stop()).await;
    }
    children.stop().await;
    outcome
}

async fn serve(
    options: Options,
    folder: &Folder,
    children: &mut Children,
    gateway: &mut Option<Server>,
) -> Result<(), DevError> {
    // A taken port is better found now than after a control plane has started.
    let ports = [Reserved::port(options.port)?, Reserved::any()?];
    pki::ensure_all(folder, OffsetDateTime::now_utc())?;
    let fleet = fleet::names(options.clusters);
    let upstream = UpstreamKind::choose(options)?;
    let (mut samples, mut sections) = upstream.prepare(folder, children).await?;
    if let (UpstreamKind::ControlPlane(programs), [_home, further @ ..]) = (&upstream, fleet.as_slice()) {
        let mut entries = Vec::new();
        for name in further {
            entries.push(fleet::start(programs, name, folder, children).await?);
        }
        sections["clusters"] = entries.into();
    }
    samples.seed_store(folder).await?;

    let [address, admin] = ports.map(Reserved::release);
    samples.write_credentials(folder, address, &fleet)?;
    let config_file = gateway_config::write(folder, address, admin, &samples, sections)?;
    let gateway = gateway.insert(Server::start(&config_file).await?);
    children.alive_during(until_usable(gateway, folder, &samples, &fleet)).await?;

    let instructions = Instructions { folder, upstream: &upstream, gateway: address, admin, fleet: &fleet }
        .prepare(&samples)?;
    std::io::stdout()
        .write_all(instructions.as_bytes())
        .map_err(DevError::system("print to standard output"))?;
    children.supervise().await
}

/// Nothing is printed until every sample user who is let in has made it through the gateway, to every cluster.
async fn until_usable(
    gateway: &Server,
    folder: &Folder,
    samples: &Samples,
    fleet: &[String],
) -> Result<(), DevError> {
    let mut sessions = Vec::new();
    for sample in samples.users.iter().filter(|sample| !sample.is_locked) {
        let file = folder.path(&sample.kubeconfig_file());
        sessions.push((Session::open(&file, None)?, String::new()));
        for name in fleet.iter().filter(|_| !sample.is_deleted) {
            sessions
                .push((Session::open(&file, Some(&sample.token_context()))?, format!("/clusters/{name}")));
        }
    }
    until_ready("the gateway", async || {
        gateway.ready().await;
        for (session, prefix) in &sessions {
            session.who_am_i_under(prefix).await?;
        }
        Ok::<_, ApiError>(())
    })
    .await
}

impl UpstreamKind {
    fn choose(options: Options) -> Result<Self, DevError> {
        Ok(match options.kubeconfig {
            Some(kubeconfig) => Self::Existing { kubeconfig, context: options.context },
            None if options.echo => Self::Echo,
            None => match ControlPlane::find() {
                Ok(programs) => Self::ControlPlane(programs),
                Err(missing) if options.clusters > 1 => {
                    return Err(DevError::NoControlPlane { missing, searched: tools::SEARCH_PATH });
                }
                Err(missing) => {
                    tracing::warn!(
                        "no {missing} in {}; using the built-in echo upstream",
                        tools::SEARCH_PATH
                    );
                    Self::Echo
                }
            },
        })
    }

    /// Gets the upstream ready. Returns who can use it, and its part of the gateway's configuration.
    async fn prepare(&self, folder: &Folder, children: &mut Children) -> Result<(Samples, Value), DevError> {
        match self {
            Self::ControlPlane(programs) => {
                Ok((Samples::local(folder)?, programs.start(folder, children).await?))
            }
            Self::Echo => Ok((Samples::local(folder)?, echo::start(folder)?)),
            Self::Existing { kubeconfig, context } => {
                let (user, sections) = existing::inspect(kubeconfig, context.as_deref()).await?;
                Ok((Samples::mirroring(user, folder)?, sections))
            }
        }
    }
}
