//! Talks to a running gateway, with a kubeconfig found as kubectl finds it.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use http::Request;
use http::header::{ACCEPT, CONTENT_TYPE};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Status;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Failure;
use crate::model::error_chain;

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
        let answer = self.call(Request::get(path).header(ACCEPT, accept).body(Vec::new())?).await?;
        Ok(answer.ok().and_then(|text| serde_json::from_str(&text).ok()))
    }

    pub async fn create<T: DeserializeOwned>(
        &self,
        path: &str,
        object: &impl Serialize,
    ) -> Result<T, Failure> {
        let request =
            Request::post(path).header(CONTENT_TYPE, "application/json").body(serde_json::to_vec(object)?)?;
        match self.call(request).await? {
            Ok(text) => Ok(serde_json::from_str(&text)?),
            Err(status) if status.code == 404 => {
                Err("the server does not have this API; is the context's server a Propylon gateway?".into())
            }
            Err(status) => Err(status.message.into()),
        }
    }

    /// Fails outright where no other request would fare better.
    async fn call(&self, request: Request<Vec<u8>>) -> Result<Result<String, Box<Status>>, Failure> {
        let answer = tokio::time::timeout(TIMEOUT, self.0.request_text(request)).await;
        match answer.map_err(|_| format!("the gateway did not answer within {TIMEOUT:?}"))? {
            Ok(text) => Ok(Ok(text)),
            Err(kube::Error::Api(status)) if status.code == 401 => Err(format!(
                "the gateway did not accept the kubeconfig's credential, and its log says why: {}",
                status.message
            )
            .into()),
            Err(kube::Error::Api(status)) => Ok(Err(status)),
            Err(error) => Err(error.into()),
        }
    }
}
