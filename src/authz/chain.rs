//! The authorizers in order. The first allow or deny ends the chain.

use std::sync::Arc;

use async_trait::async_trait;

use super::rbac::Rbac;
use super::review::Reviews;
use super::scopes;
use crate::cluster::Cluster;
use crate::config::{self, nearest};
use crate::model::{Authorizer, Decision, Reason, Refusal, RequestInfo, User, names};
use crate::runtime::Setup;

const MODES: [&str; 2] = ["RBAC", "Delegate"];

enum Mode {
    Rbac,
    Delegate(Arc<Reviews>),
}

pub struct Chain {
    /// Needed whatever the modes: scopes name roles, and a change drops delegated answers.
    rbac: Rbac,
    modes: Vec<Mode>,
    delegate: Option<Arc<Reviews>>,
    access_hint: Option<String>,
    as_master: Reason,
}

impl Chain {
    pub fn new(config: &config::Authorization, cluster: &Cluster, setup: &mut Setup) -> Option<Self> {
        let rbac = Rbac::new(&config.policy_files, cluster.api.as_ref(), setup);
        let delegate = cluster.api.as_ref().zip(rbac.as_ref());
        let delegate = delegate.map(|(api, rbac)| {
            Arc::new(Reviews::delegate(api, &config.delegate, rbac.cluster_changes(), &setup.metrics))
        });

        let defaults: &[&str] = if cluster.is_configured { &["RBAC", "Delegate"] } else { &["RBAC"] };
        let names: Vec<&str> = config
            .modes
            .as_ref()
            .map_or(defaults.to_vec(), |names| names.iter().map(String::as_str).collect());
        if names.is_empty() {
            setup
                .faults
                .add("authorization.modes", "is empty; name a mode, or leave the key out for the default");
        }
        if !config.policy_files.is_empty() && !names.contains(&"RBAC") {
            setup
                .faults
                .add("authorization.policyFiles", "has no effect unless authorization.modes has RBAC");
        }
        let mut modes = Vec::new();
        for (index, name) in names.iter().enumerate() {
            let field = format!("authorization.modes[{index}]");
            match *name {
                _ if names[..index].contains(name) => setup.faults.add(field, "is listed twice"),
                "RBAC" => modes.push(Mode::Rbac),
                "Delegate" => {
                    cluster.needed_by(field, "remove this mode", &mut setup.faults);
                    modes.extend(delegate.clone().map(Mode::Delegate));
                }
                _ => setup.faults.add(field, format!("unknown mode {name:?}{}", nearest(name, &MODES))),
            }
        }
        Some(Self {
            rbac: rbac?,
            modes,
            delegate,
            access_hint: config
                .access_hint
                .as_deref()
                .map(str::trim)
                .filter(|hint| !hint.is_empty())
                .map(str::to_owned),
            as_master: Arc::new("a member of system:masters"),
        })
    }

    /// The upstream's own authorizers, whether or not `Delegate` is among the modes.
    pub fn upstream(&self) -> Option<Arc<dyn Authorizer>> {
        self.delegate.clone().map(|delegate| delegate as _)
    }

    pub async fn check(&self, user: &User, info: &RequestInfo) -> Result<Reason, Refusal> {
        self.decide(user, info).await.into_result(user, info).map_err(|refusal| match &self.access_hint {
            Some(hint) if refusal.code() == http::StatusCode::FORBIDDEN => refusal.with_advice(hint),
            _ => refusal,
        })
    }

    async fn decide(&self, user: &User, info: &RequestInfo) -> Decision {
        if let Some(refused) = scopes::narrow(user.scopes(), info, &self.rbac) {
            return refused;
        }
        if user.in_group(names::MASTERS) {
            return Decision::Allow(self.as_master.clone());
        }
        let mut reasons: Vec<String> = Vec::new();
        let mut outage = None;
        for mode in &self.modes {
            let decision = match mode {
                Mode::Rbac => self.rbac.decide(user, info),
                Mode::Delegate(reviews) => {
                    // Its answer is the API server's whole message, RBAC's part included.
                    reasons.clear();
                    Box::pin(reviews.decide(user, info)).await
                }
            };
            match decision {
                Decision::Allow(_) | Decision::Deny(_) => return decision,
                Decision::NoOpinion(reason) => reasons
                    .extend(Some(reason).filter(|reason| !reason.is_empty() && !reasons.contains(reason))),
                Decision::Unavailable(cause) => outage = Some(cause),
            }
        }
        outage.map_or_else(|| Decision::NoOpinion(reasons.join("\n")), Decision::Unavailable)
    }
}

#[async_trait]
impl Authorizer for Chain {
    async fn require(&self, user: &User, info: &RequestInfo) -> Result<Reason, Refusal> {
        self.check(user, info).await
    }
}
