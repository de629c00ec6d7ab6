//! An empty cluster whose TokenReviews a test answers and counts.

use serde_json::{Value, json};

use super::endpoint::Credential;
use super::gateway::{Gateway, Mode, base_config, patched};
use super::json_server::JsonServer;
use super::jwt::keys;

pub struct Reviewer(pub JsonServer);

impl Reviewer {
    /// `status` answers for a token. Every SubjectAccessReview is allowed.
    pub fn start(status: impl Fn(&str) -> Value + Send + Sync + 'static) -> Self {
        Self(JsonServer::start(move |call| match call.body["spec"]["token"].as_str() {
            Some(token) => json!({"status": status(token)}),
            None => json!({"metadata": {"resourceVersion": "1"}, "items": [], "status": {"allowed": true}}),
        }))
    }

    /// Vouches for the tokens that start with `good`.
    pub fn of_good_tokens() -> Self {
        Self::start(
            |token| json!({"authenticated": token.starts_with("good"), "user": {"username": "alice"}}),
        )
    }

    pub fn gateway(&self, authentication: Value) -> Gateway {
        let own_identity = Credential::Token("gateways-own-token".to_owned());
        let defaults = json!({
            "tokenReview": {},
            "reviewInterval": "10m",
            "serviceAccounts": {"keyFiles": [keys()[1].public_file], "lookup": false},
        });
        let config = base_config(Mode::Impersonation, &self.0.endpoint, &own_identity);
        Gateway::start(&patched(config, json!({"authentication": patched(defaults, authentication)})))
    }

    /// The tokens that it has been asked about.
    pub fn asked(&self) -> Vec<String> {
        let reviews = self.0.calls("/tokenreviews");
        reviews.iter().map(|call| call.body["spec"]["token"].as_str().unwrap().to_owned()).collect()
    }
}
