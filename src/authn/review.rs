//! Asks the upstream about a token, by TokenReview.

use serde::Deserialize;
use serde_json::json;

use super::Failure;
use crate::cluster::Api;
use crate::config::Interval;
use crate::model::{User, Validity, unix_now};

pub struct Reviewer {
    pub api: Api,
    /// Nothing tells us when the upstream changes its mind, so it is asked again this often.
    pub interval: Interval,
}

#[derive(Deserialize)]
struct Review {
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    authenticated: bool,
    user: User,
    audiences: Vec<String>,
    error: String,
}

impl Reviewer {
    /// With no `audiences` the token must be for the upstream itself.
    pub async fn review(
        &self,
        token: &str,
        audiences: &[String],
        validity: &mut Validity,
    ) -> Result<User, Failure> {
        validity.ends_by(unix_now() + self.interval.whole_seconds());
        let question = json!({
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenReview",
            "spec": {"token": token, "audiences": audiences},
        });
        // The upstream's words go to the log, and its webhooks may quote the token.
        let without_token = |text: &str| text.replace(token, "[token]");
        let answer =
            self.api.review::<Review>("/apis/authentication.k8s.io/v1/tokenreviews", &question).await;
        let status = answer
            .map_err(|error| Failure::Unavailable(without_token(&format!("TokenReview: {error}"))))?
            .status;
        if !status.authenticated {
            return Err(Failure::Invalid(format!(
                "the upstream refused the token: {:.300}",
                without_token(&status.error)
            )));
        }
        if !audiences.is_empty() && !status.audiences.iter().any(|audience| audiences.contains(audience)) {
            return Err(Failure::invalid("the upstream did not confirm the token's audience"));
        }
        Ok(status.user)
    }
}
