//! `propylon login` signs in, saves a session file, and makes `propylon credential` a context's exec plugin.
//! That renews the session's token or certificate for kubectl, until `propylon logout` revokes the token.

mod browser;
mod certificate;
mod credential;
mod flows;
mod kubeconfig;
mod projects;
mod session;

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;
pub use credential::{Credential, credential};
use http::StatusCode;
use kubeconfig::Kubeconfig;
use serde_json::json;
use session::{CertificateTerms, Method, Session, Token};

use super::remote::{Remote, path_of, printable};
use super::{Failure, cluster, print, prompt};
use crate::base::config::{Interval, Source};
use crate::base::model::explanation::CLUSTER_PREFIX;
use crate::base::model::stored::OAUTH_GROUP;
use crate::base::model::{csr, names};
use crate::base::pki;
use crate::base::tls::pem;

#[derive(Args)]
pub struct Login {
    /// The gateway, as in https://gateway.example:8443
    #[arg(value_parser = server_url)]
    url: String,
    /// The CAs that vouch for the gateway, if the system's do not
    #[arg(long, value_name = "FILE")]
    certificate_authority: Option<PathBuf>,
    /// Sign in with a password, which is asked for or read from standard input
    #[arg(short, long, value_name = "NAME")]
    username: Option<String>,
    /// Sign in with a code that you type into a browser on any machine; the default where there is no
    /// display. It waits through an outage until the code expires
    #[arg(long, conflicts_with = "username")]
    device: bool,
    /// Sign in with this machine's browser; the default where there is a display or $BROWSER
    #[arg(long, conflicts_with_all = ["username", "device"])]
    web: bool,
    /// The current context's namespace; by default the one that it has, or else your first project
    #[arg(short, long, value_name = "NAME", value_parser = namespace_name)]
    namespace: Option<String>,
    /// Give kubectl a short-lived client certificate, which is renewed while the sign-in lasts
    #[arg(long)]
    cert: bool,
    /// The signer to ask for it
    #[arg(long, value_name = "NAME", default_value = csr::OWN_SIGNER, requires = "cert")]
    signer_name: String,
    /// A shorter life for each certificate than the signer's
    #[arg(long, value_name = "DURATION", value_parser = certificate_life, requires = "cert")]
    cert_ttl: Option<u32>,
    #[command(flatten)]
    target: ContextOptions,
}

#[derive(Args)]
pub struct ContextOptions {
    /// The kubeconfig, instead of the first of $KUBECONFIG, or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context's name; by default USER@HOST for login, and the current one for logout
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

fn certificate_life(text: &str) -> Result<u32, String> {
    let life = Interval::try_from(json!(text))?.0;
    u32::try_from(life.as_secs())
        .ok()
        .filter(|_| life >= csr::SHORTEST_LIFE)
        .ok_or_else(|| "it must be at least 10m".to_owned())
}

fn namespace_name(text: &str) -> Result<String, &'static str> {
    names::is_dns_label(text)
        .then(|| text.to_owned())
        .ok_or("it must be lower-case letters, digits and dashes")
}

fn server_url(text: &str) -> Result<String, &'static str> {
    let url =
        url::Url::parse(&if text.contains("://") { text.to_owned() } else { format!("https://{text}") }).ok();
    let url = url.filter(|url| url.scheme() == "https" && !url.authority().contains('@'));
    url.map(|url| url[..url::Position::AfterPath].trim_end_matches('/').to_owned())
        .ok_or("it must be https://HOST, with a port and a path if need be")
}

pub async fn login(arguments: Login) -> Result<(), Failure> {
    let target = arguments.target;
    // A kubeconfig that cannot be read is better found before the user has signed in.
    let before = Kubeconfig::load(target.kubeconfig.clone())?;
    let named_file = target.kubeconfig.as_ref().map(|_| format!("--kubeconfig={}", before.path.display()));
    let named_context = target.context.as_ref().map(|name| format!("--context={name}"));
    let method = match arguments.username {
        Some(username) => Method::Password { username },
        None if arguments.web || (!arguments.device && browser::is_available()) => Method::Browser,
        None => Method::Device,
    };
    let terms = CertificateTerms { signer_name: arguments.signer_name, seconds: arguments.cert_ttl };
    let mut session = Session {
        server: arguments.url,
        authority: arguments.certificate_authority.map(read_authority).transpose()?,
        method,
        user: String::new(),
        token: None,
        terms: arguments.cert.then_some(terms),
        certificate: None,
        target: named_file.into_iter().chain(named_context).collect(),
    };
    session.token = Some(flows::sign_in(&session).await?);
    if let Err(failure) = session.complete().await {
        // The token was never saved, so nothing else could end it.
        let _ = session.revoke().await;
        return Err(failure);
    }

    let host = session.server.trim_start_matches("https://");
    let gateway = host.rsplit_once(CLUSTER_PREFIX).map_or(host, |(gateway, _)| gateway);
    let [context, stem] = [host, gateway]
        .map(|host| target.context.clone().unwrap_or_else(|| format!("{}@{host}", session.user)));
    let wanted = session.further_contexts(&stem).await;
    let mut unplaced = vec![(context.clone(), session.server.clone())];
    unplaced.extend(wanted.iter().flatten().cloned());
    unplaced.retain(|(name, _)| before.namespace(name).is_none());
    let chosen = projects::choose(&session, unplaced).await;
    let mut kubeconfig = Kubeconfig::load(target.kubeconfig)?;
    let file = kubeconfig.session_file_for(&context, &session.server)?;
    let replaced = Session::load(&file).ok();
    session.save(&file)?;
    let previous = kubeconfig.current_context().to_owned();
    let was_further = kubeconfig.further(&context).contains(&previous);
    kubeconfig.add(&context, &session, &file)?;
    match wanted {
        Ok(wanted) => {
            for name in kubeconfig.set_further(&context, &session, &wanted) {
                let name = printable(&name);
                eprintln!("warning: the context {name} is not this login's, and is left as it is");
            }
        }
        Err(failure) => eprintln!(
            "warning: other clusters' contexts were not refreshed; sign in again for that: {}",
            failure.message()
        ),
    }
    let further = kubeconfig.further(&context);
    let keeps_current = was_further && further.contains(&previous);
    if keeps_current {
        kubeconfig.use_context(&previous);
    }
    for (name, project) in chosen {
        if (name == context || further.contains(&name)) && kubeconfig.namespace(&name).is_none() {
            kubeconfig.set_namespace(&name, &project);
        }
    }
    let current = if keeps_current { &previous } else { &context };
    if let Some(namespace) = &arguments.namespace {
        kubeconfig.set_namespace(current, namespace);
    }
    kubeconfig.save()?;
    if let Some(replaced) = replaced {
        // Nothing holds the old token any more, so logging out could never end it.
        let _ = replaced.revoke().await;
    }
    let signed_in = format!(
        "Signed in as {}. The context {} of {} is {} the current one.",
        session.user,
        kubeconfig.current_context(),
        kubeconfig.path.display(),
        if keeps_current { "still" } else { "now" }
    );
    let placed = kubeconfig.namespace(current).map(|namespace| format!("Its namespace is {namespace}."));
    let shared = (!further.is_empty())
        .then(|| format!("These contexts share the sign-in: {context}, {}.", further.join(", ")));
    let fingerprint = session.certificate.and_then(|certificate| pki::fingerprint(&certificate.pem));
    let fingerprint = fingerprint.map(|hex| format!("The certificate's SHA-256 fingerprint is {hex}."));
    print::lines([signed_in].into_iter().chain(placed).chain(shared).chain(fingerprint))
}

/// Reads the CAs as plain PEM, however the file was saved.
fn read_authority(path: PathBuf) -> Result<String, Failure> {
    let source = Source::file("--certificate-authority", path);
    let certificates = Failure::from_faults(|faults| pem::certificates(&source.read(faults)?, faults))?;
    Ok(pem::encode_certificates(&certificates))
}

pub async fn logout(target: ContextOptions) -> Result<(), Failure> {
    let file = Kubeconfig::load(target.kubeconfig)?.session_file_of(target.context.as_deref())?;
    let _lock = session::lock(&file).await?;
    let mut session = Session::load(&file)?;
    if session.token.is_none() {
        return print::lines([format!("{} is not signed in.", session.user)]);
    }
    let agents = session.agents().await.unwrap_or_default();
    // If this fails the token is kept, so that logging out can be tried again.
    session.revoke().await?;
    (session.token, session.certificate) = (None, None);
    session.save(&file)?;
    if !agents.is_empty() {
        eprintln!(
            "warning: the tokens of these agents outlast a logout: {}. `propylon token revoke` ends one.",
            printable(&agents.join(", "))
        );
    }
    print::lines([format!("Signed {} out of {}.", session.user, session.server)])
}

impl Session {
    fn remote(&self) -> Result<Remote, Failure> {
        self.remote_with(self.token.as_ref())
    }

    fn remote_with(&self, token: Option<&Token>) -> Result<Remote, Failure> {
        Remote::at(&self.server, self.authority.as_deref(), token.map(|token| token.secret.as_str()))
    }

    /// Learns who has signed in, and gets their first certificate.
    async fn complete(&mut self) -> Result<(), Failure> {
        let remote = self.remote()?;
        self.user = remote.whoami().await?.name;
        let Some(terms) = &self.terms else { return Ok(()) };
        let certificate = certificate::obtain(&remote, terms, certificate::LONG_WAIT).await?;
        let with_it = self.remote_with(None)?.with_certificate(&certificate.pem, &certificate.key);
        if !with_it.whoami().await.is_ok_and(|user| user.name == self.user) {
            return Err("the gateway does not accept the new certificate; its authentication.x509.clientCAFile must hold the \
                signer's CA, and no proxy before it may end TLS".into());
        }
        self.certificate = Some(certificate);
        Ok(())
    }

    /// Gives a context's name and server for each other cluster that the user has access to.
    async fn further_contexts(&self, stem: &str) -> Result<Vec<(String, String)>, Failure> {
        // A client certificate is good only at the cluster that trusts its CA.
        if self.terms.is_some() {
            return Ok(Vec::new());
        }
        let remote = self.remote()?;
        let answer = cluster::fetch(&remote).await?;
        // An older gateway lacks the resource, and no rule there grants it.
        if [StatusCode::NOT_FOUND, StatusCode::FORBIDDEN].contains(&answer.status) {
            return Ok(Vec::new());
        }
        let clusters = cluster::read(&answer.success()?, &remote.address);
        let others = clusters.into_iter().filter(|cluster| cluster.has_access && !cluster.is_here);
        Ok(others.filter_map(|it| Some((format!("{stem}/{}", it.name), it.address?.server))).collect())
    }

    /// Names the agents whose tokens do not end with a sign-in, since they were minted with no parent.
    async fn agents(&self) -> Result<Vec<String>, Failure> {
        let path = path_of(OAUTH_GROUP, "useroauthaccesstokens", None);
        let list = self.remote()?.fetch(&path, "application/json").await?.success()?;
        let agents = print::items_of(&list).filter_map(|token| {
            let notes = &token["metadata"]["annotations"];
            let agent = notes["access.propylon.internal/agent"].as_str()?;
            notes["access.propylon.internal/parent"].is_null().then(|| agent.to_owned())
        });
        Ok(BTreeSet::from_iter(agents).into_iter().collect())
    }

    async fn revoke(&self) -> Result<(), Failure> {
        let Some(token) = &self.token else { return Ok(()) };
        self.remote_with(None)?.revoke(&token.secret).await
    }
}

fn password_of(username: &str) -> Result<String, Failure> {
    if std::io::stdin().is_terminal() {
        return Ok(rpassword::prompt_password(format!("Password for {username}: "))?);
    }
    prompt::line("")
}
