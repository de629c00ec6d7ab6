//! `propylon login`, `logout` and `credential`.

mod browser;
mod flows;
mod kubeconfig;
mod session;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use clap::Args;
use kubeconfig::Kubeconfig;
use serde_json::json;
use session::{Method, Session, Token};

use super::remote::Remote;
use super::{Failure, print, prompt};
use crate::config::{Faults, Source};
use crate::model::unix_now;
use crate::tls::pem;

/// A token is replaced this long before it expires, so that it lasts through the command that asked.
const RENEWAL_MARGIN_SECONDS: i64 = 10;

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
    /// Sign in with a code that you type into a browser on any machine; the default where there is no display
    #[arg(long, conflicts_with = "username")]
    device: bool,
    /// Sign in with this machine's browser
    #[arg(long, conflicts_with_all = ["username", "device"])]
    web: bool,
    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
pub struct Place {
    /// The kubeconfig, instead of the first of $KUBECONFIG, or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context's name; by default USER@HOST for login, and the current one for logout
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

#[derive(Args)]
pub struct Credential {
    /// The file that `propylon login` wrote
    #[arg(long, value_name = "FILE")]
    session: PathBuf,
}

fn server_url(text: &str) -> Result<String, &'static str> {
    let url =
        url::Url::parse(&if text.contains("://") { text.to_owned() } else { format!("https://{text}") }).ok();
    let url = url.filter(|url| url.scheme() == "https" && url.path() == "/" && url.username().is_empty());
    url.map(|url| url.origin().ascii_serialization()).ok_or("it must be https://HOST or https://HOST:PORT")
}

pub async fn login(arguments: Login) -> Result<(), Failure> {
    let Login { url: server, certificate_authority, username, device, web, place } = arguments;
    // One that cannot be read is better found before the user has signed in.
    Kubeconfig::load(place.kubeconfig.clone())?;
    let method = match username {
        Some(username) => Method::Password { username },
        None if web || (!device && browser::is_at_hand()) => Method::Browser,
        None => Method::Device,
    };
    let mut session = Session {
        server,
        authority: certificate_authority.map(read_authority).transpose()?,
        method,
        user: String::new(),
        token: None,
    };
    let token = flows::sign_in(&session).await?;
    session.user =
        Remote::at(&session.server, session.authority.as_deref(), Some(&token.secret))?.whoami().await?.name;
    session.token = Some(token);

    let host = session.server.trim_start_matches("https://");
    let context = place.context.unwrap_or_else(|| format!("{}@{host}", session.user));
    let mut kubeconfig = Kubeconfig::load(place.kubeconfig)?;
    let file = kubeconfig.session_file_for(&context, &session.server)?;
    let replaced = Session::load(&file).ok();
    session.save(&file)?;
    kubeconfig.add(&context, &session, &file)?;
    kubeconfig.save()?;
    if let Some(replaced) = replaced {
        // Nothing holds it any more, so logging out could never end it.
        let _ = replaced.revoke().await;
    }
    print::lines([format!(
        "Signed in as {}. The context {context} of {} is now the current one.",
        session.user,
        kubeconfig.path.display()
    )])
}

/// As plain PEM, however the file was saved.
fn read_authority(path: PathBuf) -> Result<String, Failure> {
    let mut faults = Faults::default();
    let file = Source::file("--certificate-authority", path).read(&mut faults);
    let certificates = file.and_then(|file| pem::certificates(&file, &mut faults));
    Ok(certificates
        .ok_or_else(|| Failure::Usage(faults.to_string()))?
        .iter()
        .map(pem::encode_certificate)
        .collect())
}

pub async fn logout(place: Place) -> Result<(), Failure> {
    let file = Kubeconfig::load(place.kubeconfig)?.session_file_of(place.context.as_deref())?;
    let _turn = session::lock(&file).await?;
    let mut session = Session::load(&file)?;
    if session.token.is_none() {
        return print::lines([format!("{} is not signed in.", session.user)]);
    }
    // If this fails the token is kept, so that logging out can be tried again.
    session.revoke().await?;
    session.token = None;
    session.save(&file)?;
    print::lines([format!("Signed {} out of {}.", session.user, session.server)])
}

/// kubectl's exec plugin. All that is for the user goes to standard error.
pub async fn credential(Credential { session: file }: Credential) -> Result<(), Failure> {
    let mut session = Session::load(&file)?;
    if !session.works().await {
        // Of several kubectls at once, one signs in and the others find its token.
        let _turn = session::lock(&file).await?;
        session = Session::load(&file)?;
        if !session.works().await {
            session.token = Some(renew(&session).await?);
            session.save(&file)?;
        }
    }
    let token = session.token.ok_or("there is no token")?;
    let status =
        json!({"token": token.secret, "expirationTimestamp": jiff::Timestamp::from_second(token.expires)?});
    let credential = json!({"apiVersion": kubeconfig::EXEC_API, "kind": "ExecCredential", "status": status});
    Ok(writeln!(std::io::stdout(), "{credential}")?)
}

async fn renew(session: &Session) -> Result<Token, Failure> {
    let Session { server, user, .. } = session;
    let cannot_ask = matches!(session.method, Method::Password { .. }) && !std::io::stdin().is_terminal();
    if session.token.is_none() || cannot_ask {
        return Err(format!("{} is not signed in; run `propylon login {server}`", print::inert(user)).into());
    }
    eprintln!("The sign-in of {} has ended.", print::inert(user));
    let token = flows::sign_in(session).await?;
    let remote = Remote::at(server, session.authority.as_deref(), Some(&token.secret))?;
    let name = remote.whoami().await?.name;
    // The command that is waiting was meant for the context's own user.
    if name != *user {
        remote.revoke(&token.secret).await?;
        return Err(print::inert(&format!(
            "you signed in as {name}, but this context is {user}'s; run `propylon login {server}`"
        ))
        .into());
    }
    Ok(token)
}

impl Session {
    /// kubectl does not tell its plugin of a 401, so a revoked token must be noticed here. A gateway that
    /// cannot be asked is no reason to sign in again.
    async fn works(&self) -> bool {
        let Some(token) =
            self.token.as_ref().filter(|token| unix_now() + RENEWAL_MARGIN_SECONDS < token.expires)
        else {
            return false;
        };
        match Remote::at(&self.server, self.authority.as_deref(), Some(&token.secret)) {
            Ok(remote) => remote.is_accepted().await.unwrap_or(true),
            Err(_) => true,
        }
    }

    async fn revoke(&self) -> Result<(), Failure> {
        let Some(token) = &self.token else { return Ok(()) };
        Remote::at(&self.server, self.authority.as_deref(), None)?.revoke(&token.secret).await
    }
}

fn password_of(username: &str) -> Result<String, Failure> {
    if std::io::stdin().is_terminal() {
        return Ok(rpassword::prompt_password(format!("Password for {username}: "))?);
    }
    prompt::line("")
}
