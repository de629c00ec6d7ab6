//! Talks to a running gateway, with a kubeconfig found as kubectl finds it.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use http::header::{ACCEPT, CONTENT_TYPE, WARNING};
use http::{Method, Request, StatusCode};
use kube::config::{KubeConfigOptions, Kubeconfig};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Failure;
use super::print::inert;
use crate::model::explanation::{EXPLANATIONS, GROUP, VERSION};
use crate::model::{User, error_chain};

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Options {
    /// The kubeconfig to use, instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context to use, instead of the current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// How to print the answer
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    pub output: Output,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Output {
    Text,
    Json,
}

pub struct Remote(kube::Client);

impl Remote {
    pub async fn connect(options: &Options) -> Result<Self, Failure> {
        let unusable = |error: kube::config::KubeconfigError| Failure::Usage(error_chain(&error));
        let selection =
            KubeConfigOptions { context: options.context.clone(), ..KubeConfigOptions::default() };
        let config = match &options.kubeconfig {
            Some(file) => {
                kube::Config::from_custom_kubeconfig(
                    Kubeconfig::read_from(file).map_err(unusable)?,
                    &selection,
                )
                .await
            }
            None => kube::Config::from_kubeconfig(&selection).await,
        };
        let mut config = config.map_err(unusable)?;
        // Someone at a terminal would rather hear of a 503 than wait through retries.
        config.default_retry = false;
        Ok(Self(config.try_into()?))
    }

    pub fn namespace(&self) -> &str {
        self.0.default_namespace()
    }

    /// `None` if the server withholds it, or has no such thing.
    pub async fn get<T: DeserializeOwned>(&self, path: &str, accept: &str) -> Result<Option<T>, Failure> {
        Ok(self.fetch(path, accept).await?.success().ok().and_then(|body| serde_json::from_value(body).ok()))
    }

    pub async fn fetch(&self, path: &str, accept: &str) -> Result<Answer, Failure> {
        self.call(Request::get(path).header(ACCEPT, accept).body(Vec::new())?).await
    }

    pub async fn create(&self, path: &str, object: &Value) -> Result<Value, Failure> {
        self.send(Method::POST, path, Some(object)).await?.success()
    }

    pub async fn delete(&self, path: &str) -> Result<Value, Failure> {
        self.send(Method::DELETE, path, None).await?.success()
    }

    pub async fn send(&self, method: Method, path: &str, object: Option<&Value>) -> Result<Answer, Failure> {
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, "application/json");
        self.call(request.body(object.map(Value::to_string).unwrap_or_default().into_bytes())?).await
    }

    /// Whom the gateway takes us for. Anyone may ask it this way, whatever their rights and scopes.
    pub async fn whoami(&self) -> Result<User, Failure> {
        let question = json!({"spec": {"method": "GET", "target": "/"}});
        let answer = self.create(&path_of(GROUP, EXPLANATIONS, None), &question).await?;
        Ok(User::deserialize(&answer["status"]["user"])?)
    }

    /// Fails outright where no other request would fare better.
    async fn call(&self, request: Request<Vec<u8>>) -> Result<Answer, Failure> {
        let exchange = async {
            let (head, body) = self.0.send(request.map(Into::into)).await?.into_parts();
            Ok::<_, kube::Error>((head, body.collect_bytes().await?))
        };
        let answered = tokio::time::timeout(TIMEOUT, exchange).await;
        let (head, body) =
            answered.map_err(|_| format!("the gateway did not answer within {TIMEOUT:?}"))??;
        let warnings =
            head.headers.get_all(WARNING).iter().filter_map(|line| line.to_str().ok()?.split('"').nth(1));
        let answer = Answer {
            status: head.status,
            warnings: warnings.map(str::to_owned).collect(),
            body: serde_json::from_slice(&body).unwrap_or_default(),
        };
        if answer.status == StatusCode::UNAUTHORIZED {
            let refusal = answer.message();
            return Err(format!(
                "the gateway did not accept the kubeconfig's credential, and its log says why: {refusal}"
            )
            .into());
        }
        Ok(answer)
    }
}

pub struct Answer {
    pub status: StatusCode,
    pub warnings: Vec<String>,
    body: Value,
}

impl Answer {
    /// The body, or the refusal as an error.
    pub fn success(self) -> Result<Value, Failure> {
        match self.status {
            status if status.is_success() => Ok(self.body),
            StatusCode::NOT_FOUND if self.body["details"]["name"].is_null() => {
                Err("the server does not have this API; is it a Propylon gateway that has the feature on?"
                    .into())
            }
            _ => Err(self.message().into()),
        }
    }

    fn message(&self) -> String {
        let message = self.body["message"].as_str().unwrap_or(self.status.as_str());
        message.lines().map(inert).collect::<Vec<_>>().join("\n")
    }
}

/// Of one of the gateway's own collections, or of an object in it.
pub fn path_of(group: &str, resource: &str, name: Option<&str>) -> String {
    let name =
        name.map(|name| format!("/{}", utf8_percent_encode(name, NON_ALPHANUMERIC))).unwrap_or_default();
    format!("/apis/{group}/{VERSION}/{resource}{name}")
}
