//! Rules for constrained impersonation can be stored in any cluster, and mean something only where its API
//! server has that feature on. The version does not tell, since a feature gate can turn it on or off.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use moka::future::Cache;
use serde_json::Value;

use super::{Api, ApiError};
use crate::base::model::headers::IMPERSONATE_GROUP;

const FIRST_MINOR_WITH_CONSTRAINTS: u32 = 35;
/// An API server refuses a group with no user before it authorizes anything. With the feature off, its message
/// lacks the last of these words. No API tells more plainly, so any other wording counts as off.
const CONSTRAINED_REFUSAL: &[u8] = b"without impersonating a user name";

pub struct Features {
    api: Api,
    constrains_impersonation: Cache<(), bool>,
}

impl Features {
    /// An answer is reused for this long, after which an upgrade or a rollback is noticed.
    pub const TRUSTED_FOR: Duration = Duration::from_secs(10);

    pub fn new(api: &Api) -> Self {
        let constrains_impersonation = Cache::builder().time_to_live(Self::TRUSTED_FOR).build();
        Self { api: api.clone(), constrains_impersonation }
    }

    pub async fn constrains_impersonation(&self) -> Result<bool, Arc<ApiError>> {
        self.constrains_impersonation.try_get_with((), self.ask()).await
    }

    async fn ask(&self) -> Result<bool, ApiError> {
        // An older server would count the probe as an error of its own.
        match self.api.get::<Value>("/version").await {
            Ok(version) if minor(&version).is_some_and(|minor| minor < FIRST_MINOR_WITH_CONSTRAINTS) => {
                return Ok(false);
            }
            Err(error) if !matches!(error, ApiError::Refused { .. }) => return Err(error),
            _ => {}
        }
        let (code, body) = self.api.probe("/version", (IMPERSONATE_GROUP, "propylon:feature-probe")).await?;
        // Kubernetes 1.35 refuses with 500, so only the codes after that one are outages.
        if code == StatusCode::TOO_MANY_REQUESTS || code > StatusCode::INTERNAL_SERVER_ERROR {
            return Err(ApiError::from_status(code, &body));
        }
        Ok(body.windows(CONSTRAINED_REFUSAL.len()).any(|words| words == CONSTRAINED_REFUSAL))
    }
}

/// A list of clusters shows this. It is asked for only when someone wants it.
pub struct Version {
    api: Api,
    known: Cache<(), Option<String>>,
}

impl Version {
    /// One slow cluster holds a list up for no longer.
    const TIMEOUT: Duration = Duration::from_secs(1);

    pub fn new(api: &Api) -> Self {
        let known = Cache::builder().time_to_live(Features::TRUSTED_FOR).build();
        Self { api: api.with_timeout(Self::TIMEOUT), known }
    }

    pub async fn get(&self) -> Option<String> {
        let ask = async {
            let version = self.api.get::<Value>("/version").await.ok()?;
            version["gitVersion"].as_str().map(|version| format!("{version:.64}"))
        };
        self.known.get_with((), ask).await
    }
}

/// Managed clusters add a `+`.
fn minor(version: &Value) -> Option<u32> {
    version["minor"].as_str()?.trim_end_matches('+').parse().ok()
}
