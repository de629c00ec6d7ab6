//! The commands reach a running gateway through [`Remote`]. It finds a kubeconfig as kubectl does, and sends
//! requests with the same client that the gateway uses for its upstream.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{Args, ValueEnum};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::home::kube_folder;
use super::{Failure, warnings};
use crate::base::config::{Faults, Source};
use crate::base::model::explanation::{EXPLANATIONS, GROUP, VERSION};
use crate::base::model::stored::text_of;
use crate::base::model::{Body, BoxError, User, steers_display};
use crate::base::runtime::Watched;
use crate::base::tls::client::trusted;
use crate::base::tls::{Trust, pem};
use crate::cluster::upstream::{
    self, Access, Client, CommandSettings, Credential, Credentials, Delivery, Endpoint, Route, Token,
    UpstreamError, UpstreamServer,
};
use crate::gateway::forward::Forwarding;

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(30);
pub const LONG_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub kubeconfig: KubeconfigOptions,
    /// How to print the answer
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    pub output: Output,
}

#[derive(Args)]
pub struct KubeconfigOptions {
    /// The kubeconfig to use, instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context to use, instead of the current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Output {
    Text,
    Json,
}

/// Gives the kubeconfigs that kubectl would read: the named one, those of `$KUBECONFIG`, or the default.
pub fn kubeconfig_files(named: Option<PathBuf>) -> Result<Vec<PathBuf>, Failure> {
    let list = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<_> = std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect();
    Ok(match named {
        Some(file) => vec![file],
        None if listed.is_empty() => vec![kube_folder()?.join("config")],
        None => listed,
    })
}

fn read_kubeconfig(
    Options { kubeconfig: options, .. }: &Options,
) -> Result<(Access, CommandSettings), Failure> {
    let mut files = kubeconfig_files(options.kubeconfig.clone())?;
    // kubectl passes over a listed file that does not exist.
    if files.iter().any(|file| file.exists()) {
        files.retain(|file| file.exists());
    }
    Failure::from_faults(|faults| upstream::read_for_command(&files, options.context.as_deref(), faults))
}

fn inline(text: &str) -> Source {
    Source::inline("", text.into())
}

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub server: String,
    pub tls_server_name: Option<String>,
}

pub struct Remote {
    pub address: Address,
    pub skips_verification: bool,
    route: Route,
    endpoint: Endpoint,
    namespace: Option<String>,
    headers: HeaderMap,
    trust: Arc<Trust>,
    credentials: Credentials,
    held: Mutex<Option<Held>>,
    timeout: Duration,
}

/// A client is kept until halfway through the life of its credential.
#[derive(Clone)]
struct Held {
    client: Arc<Client>,
    credential: Arc<Watched<Credential>>,
    expiry: Option<Instant>,
}

impl Held {
    fn new(endpoint: &Endpoint, credential: Arc<Watched<Credential>>, expiry: Option<Instant>) -> Self {
        let servers = [UpstreamServer::unchecked(endpoint.clone())].into();
        let client = Arc::new(Client::new(servers, credential.clone(), Arc::default()).http1_only());
        Self { client, credential, expiry }
    }
}

impl Remote {
    pub fn connect(options: &Options) -> Result<Self, Failure> {
        let (access, settings) = read_kubeconfig(options)?;
        Self::new(access, settings)
    }

    /// Connects to the kubeconfig's server with `token` in place of all that it says of its user.
    pub fn connect_with(options: &Options, token: &str) -> Result<Self, Failure> {
        let (mut access, settings) = read_kubeconfig(options)?;
        (access.credentials.key_pair, access.credentials.token) = (None, Some(Token::Bearer(inline(token))));
        let settings = CommandSettings { impersonated: User::default(), basic_credential: None, ..settings };
        Self::new(access, settings)
    }

    /// Connects with no kubeconfig. The `authority` is in PEM.
    pub fn at(server: &str, authority: Option<&str>, token: Option<&str>) -> Result<Self, Failure> {
        let token = token.map(inline).map(Token::Bearer);
        let credentials = Credentials { authority: authority.map(inline), key_pair: None, token };
        Self::new(
            Access { server: server.to_owned(), server_name: None, route: Route::Environment, credentials },
            Default::default(),
        )
    }

    /// Presents a client certificate, which like its key is in PEM.
    pub fn with_certificate(mut self, certificate: &str, key: &str) -> Self {
        self.credentials.key_pair = Some([certificate, key].map(inline));
        self
    }

    fn new(access: Access, settings: CommandSettings) -> Result<Self, Failure> {
        let (endpoint, path) =
            access.endpoint().map_err(|why| Failure::Usage(format!("the kubeconfig is unusable: {why}")))?;
        let credentials = access.credentials;
        let faults = &mut Faults::default();
        let authority = credentials.authority.as_ref().map(|source| source.read_or_empty(faults));
        let trust = trusted(authority.as_ref(), faults)
            .ok_or_else(|| Failure::Usage(format!("the certificate authority is unusable: {faults}")))?;
        let mut headers = HeaderMap::new();
        if settings.impersonated != User::default() {
            let extras = settings.impersonated.extra.keys().cloned().collect();
            let lines = Forwarding::Impersonation { extras }.caller_headers(&settings.impersonated);
            for (name, value) in lines.map_err(|refusal| refusal.to_string())? {
                headers.try_append(name, value)?;
            }
        }
        if let Some(basic) = settings.basic_credential {
            let mut value = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(basic)))?;
            value.set_sensitive(true);
            headers.try_insert(AUTHORIZATION, value)?;
        }
        let (endpoint, namespace) = (endpoint.under(&path), settings.namespace);
        let trust = if settings.skips_verification { Trust::any_server() } else { trust };
        let address = Address { server: access.server, tls_server_name: access.server_name };
        let route = access.route;
        let (skips_verification, held) = (settings.skips_verification, Mutex::default());
        Ok(Self {
            address,
            skips_verification,
            route,
            endpoint,
            namespace,
            headers,
            trust,
            credentials,
            held,
            timeout: TIMEOUT,
        })
    }

    /// Waits longer for each answer, since the gateway may have much of its archive to read.
    pub fn patient(self) -> Self {
        Self { timeout: LONG_TIMEOUT, ..self }
    }

    /// Connects to another cluster of the gateway with the credential in hand, so no exec plugin runs again.
    pub async fn beside(&self, address: Address) -> Result<Self, Failure> {
        let (endpoint, path) = Endpoint::parse(&address.server, address.tls_server_name.as_deref())
            .map_err(|why| format!("the cluster's address {why}"))?;
        let endpoint = endpoint.by(self.route.clone()).under(&path);
        let held = Held::new(&endpoint, self.current().await?.credential, None);
        Ok(Self {
            address,
            skips_verification: self.skips_verification,
            route: self.route.clone(),
            endpoint,
            namespace: self.namespace.clone(),
            headers: self.headers.clone(),
            trust: self.trust.clone(),
            credentials: Credentials::default(),
            held: Mutex::new(Some(held)),
            timeout: TIMEOUT,
        })
    }

    /// Gives a client whose credential is current. An exec plugin may take as long as its user does.
    async fn current(&self) -> Result<Held, Failure> {
        let mut held = self.held.lock().await;
        if let Some(held) = &*held
            && held.expiry.is_none_or(|expiry| Instant::now() < expiry)
        {
            return Ok(held.clone());
        }
        let (credential, life) = self.credentials.obtain(self.trust.clone()).await?;
        let expiry = Instant::now().checked_add(life / 2);
        Ok(held.insert(Held::new(&self.endpoint, Watched::new(credential), expiry)).clone())
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    /// Gives the CAs that the kubeconfig names, in PEM, without any key that their file may also hold.
    pub fn authority(&self) -> Result<Option<String>, Failure> {
        let Some(source) = &self.credentials.authority else { return Ok(None) };
        let certificates = Failure::from_faults(|faults| pem::certificates(&source.read(faults)?, faults))?;
        Ok(Some(pem::encode_certificates(&certificates)))
    }

    pub fn has_own_proxy(&self) -> bool {
        matches!(self.route, Route::Through(_))
    }

    /// Gets an object, or `None` if the server withholds it or has no such thing.
    pub async fn get<T: DeserializeOwned>(&self, path: &str, accept: &str) -> Result<Option<T>, Failure> {
        Ok(self.fetch(path, accept).await?.success().ok().and_then(|body| serde_json::from_value(body).ok()))
    }

    pub async fn fetch(&self, path: &str, accept: &str) -> Result<Answer, Failure> {
        self.call(Request::get(path).header(ACCEPT, accept).body(Vec::new())?).await
    }

    /// Gets a body that is left to the caller to read, and to time.
    pub async fn open(&self, path: &str) -> Result<Body, Failure> {
        let (answer, body) = self.exchange(Request::get(path).body(Vec::new())?, true).await?;
        answer.success().map(|_| body)
    }

    pub async fn create(&self, path: &str, object: &Value) -> Result<Value, Failure> {
        self.send(Method::POST, path, Some(object)).await?.success()
    }

    pub async fn delete(&self, path: &str) -> Result<Value, Failure> {
        self.send(Method::DELETE, path, None).await?.success()
    }

    pub async fn send(&self, method: Method, path: &str, object: Option<&Value>) -> Result<Answer, Failure> {
        let media = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, media);
        self.call(request.body(object.map(Value::to_string).unwrap_or_default().into_bytes())?).await
    }

    /// Asks whom the gateway takes us for. Anyone may ask it this way, whatever their rights and scopes.
    pub async fn whoami(&self) -> Result<User, Failure> {
        let question = json!({"spec": {"method": "GET", "target": "/"}});
        let answer = self.create(&path_of(GROUP, EXPLANATIONS, None), &question).await?;
        Ok(User::deserialize(&answer["status"]["user"])?)
    }

    pub async fn post_form(&self, path: &str, form: &[(&str, &str)]) -> Result<Answer, Failure> {
        let request = Request::post(path).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        self.raw(request.body(serde_urlencoded::to_string(form)?.into_bytes())?).await
    }

    pub async fn revoke(&self, token: &str) -> Result<(), Failure> {
        self.post_form("/oauth/revoke", &[("token", token)]).await?.success().map(drop)
    }

    /// Says whether the gateway takes our credential, and fails if that is not known promptly.
    pub async fn is_accepted(&self) -> Result<bool, Failure> {
        let asked = self.raw(Request::get(format!("/apis/{GROUP}")).body(Vec::new())?);
        let answer = tokio::time::timeout(PROBE_TIMEOUT, asked)
            .await
            .map_err(|_| "the gateway is slow to answer")??;
        match answer.status {
            StatusCode::OK | StatusCode::FORBIDDEN => Ok(true),
            StatusCode::UNAUTHORIZED => Ok(false),
            _ => Err(answer.message().into()),
        }
    }

    /// Sends a request, and fails on a 401, after which no other request would fare better.
    async fn call(&self, request: Request<Vec<u8>>) -> Result<Answer, Failure> {
        let answer = self.raw(request).await?;
        if answer.status == StatusCode::UNAUTHORIZED {
            let refusal = answer.message();
            return Err(format!(
                "the gateway did not accept the kubeconfig's credential, and its log says why: {refusal}"
            )
            .into());
        }
        Ok(answer)
    }

    pub async fn raw(&self, request: Request<Vec<u8>>) -> Result<Answer, Failure> {
        Ok(self.exchange(request, false).await?.0)
    }

    /// Sends one request, shows the server's warnings, and follows no redirect. With `streams`, the body of
    /// a success is returned unread.
    async fn exchange(
        &self,
        mut request: Request<Vec<u8>>,
        streams: bool,
    ) -> Result<(Answer, Body), Failure> {
        request.headers_mut().extend(self.headers.clone());
        let client = self.current().await?.client;
        let exchange = async {
            let (head, body) = client.send(request.map(Body::from), Delivery::default()).await?.into_parts();
            let mut unread = Body::boxed(body);
            let body =
                if streams && head.status.is_success() { Body::Empty } else { std::mem::take(&mut unread) };
            Ok::<_, BoxError>((head, body.read(usize::MAX).await?, unread))
        };
        let answered = tokio::time::timeout(self.timeout, exchange).await;
        let answered =
            answered.map_err(|_| format!("the gateway did not answer within {:?}", self.timeout))?;
        let (head, body, unread) = answered.map_err(|error| match error.downcast_ref() {
            Some(UpstreamError::Handshake { source, .. })
                if source.to_string().contains("invalid peer certificate") =>
            {
                let remedy =
                    "check the server's name and its certificate authority, which `login` takes as --certificate-authority";
                format!("{source}; {remedy}").into()
            }
            _ => error,
        })?;
        warnings::new_in(&head.headers).iter().for_each(|text| eprintln!("warning: {}", printable(text)));
        let text = || format!("{:.300}", String::from_utf8_lossy(&body).trim()).into();
        let body = serde_json::from_slice(&body).unwrap_or_else(|_| text());
        Ok((Answer { status: head.status, headers: head.headers, body }, unread))
    }
}

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// A body that is not JSON is given as a string.
    pub body: Value,
}

impl Answer {
    /// Returns the body, or the refusal as an error.
    pub fn success(self) -> Result<Value, Failure> {
        match self.status {
            status if status.is_success() => Ok(self.body),
            StatusCode::NOT_FOUND if self.body["details"]["name"].is_null() => Err(
                "the server does not have this API; does your context lead to a Propylon gateway with the feature on?"
                    .into(),
            ),
            _ => Err(self.message().into()),
        }
    }

    pub fn message(&self) -> String {
        let texts = [&self.body["message"], &self.body["error_description"], &self.body].map(Value::as_str);
        let message =
            texts.into_iter().flatten().find(|text| !text.is_empty()).unwrap_or(self.status.as_str());
        // The server names an object as it is stored, which may not be as the user typed it.
        let name = self.body["details"]["name"].as_str().unwrap_or_default();
        message.replace(name, &text_of(name)).lines().map(printable).collect::<Vec<_>>().join("\n")
    }
}

/// Returns the path of one of the gateway's own collections, or of an object in it.
pub fn path_of(group: &str, resource: &str, name: Option<&str>) -> String {
    let name =
        name.map(|name| format!("/{}", utf8_percent_encode(name, NON_ALPHANUMERIC))).unwrap_or_default();
    format!("/apis/{group}/{VERSION}/{resource}{name}")
}

/// Returns the target that lists the objects of a collection whose fields have these values.
pub fn selecting(collection: &str, terms: &[(&str, &str)]) -> String {
    let term = |(field, value): &(&str, &str)| {
        let value = value.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        format!("{field}%3D{}", utf8_percent_encode(&value, NON_ALPHANUMERIC))
    };
    let selector = terms.iter().map(term).collect::<Vec<_>>().join("%2C");
    if terms.is_empty() { collection.to_owned() } else { format!("{collection}?fieldSelector={selector}") }
}

/// Escapes control characters, since names come from the cluster and must not steer the terminal.
pub fn printable(line: &str) -> String {
    line.chars()
        .map(|c| if steers_display(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}
