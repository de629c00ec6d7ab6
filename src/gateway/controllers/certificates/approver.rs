//! The approver decides which CertificateSigningRequests need no person's approval. It never denies one.

use std::sync::Arc;
use std::time::Duration;

use super::signer::is_node_client;
use crate::base::model::secret::TOKEN_PREFIX;
use crate::base::model::{RequestInfo, User, Validity, csr, extra, names, scopes, unix_now};
use crate::identity::authn::StoredTokens;
use crate::policy::{Authorizer, Question, UpstreamCheck};

pub struct Approver {
    pub authorizer: Arc<Authorizer>,
    pub tokens: Option<StoredTokens>,
}

/// This says why a request waits for `kubectl certificate approve`.
pub struct Wait {
    pub why: String,
    /// A later look may approve the request, as when a permission may yet be granted.
    pub may_change: bool,
}

fn never(why: impl Into<String>) -> Wait {
    Wait { why: why.into(), may_change: false }
}

/// A case is a request that has passed the signer's checks.
pub struct Case<'r> {
    pub requester: &'r User,
    pub subject: &'r User,
    pub usages: &'r [&'r str],
    pub life: Duration,
}

impl Approver {
    /// Returns the message with which to approve the request, or why it must wait.
    pub async fn judge(&self, case: &Case<'_>) -> Result<String, Wait> {
        let Case { requester, subject, usages, .. } = *case;
        if !is_node_client(subject, usages) {
            self.check_is_own(case).await?;
            return self.allows(requester, "selfclient").await;
        }
        if requester.name == subject.name
            && let Ok(message) = self.allows(requester, "selfnodeclient").await
        {
            return Ok(message);
        }
        self.allows(requester, "nodeclient").await
    }

    /// Only a token that is still good will do. A certificate could otherwise renew itself after its
    /// holder has left, and a narrow token could widen itself.
    async fn check_is_own(&self, &Case { requester, subject, life, .. }: &Case<'_>) -> Result<(), Wait> {
        if subject.name != requester.name {
            return Err(never("it is for another name than the requester's"));
        }
        let is_impersonated = requester.extra.contains_key(extra::IMPERSONATOR);
        let credential = requester.extra.get(extra::CREDENTIAL_ID).filter(|_| !is_impersonated);
        let (tokens, name) = match (&self.tokens, credential.map(Vec::as_slice)) {
            (Some(tokens), Some([name])) if name.starts_with(TOKEN_PREFIX) => (tokens, name),
            _ => return Err(never("it was not made through the gateway with a stored token")),
        };
        let held = tokens.holder(name, &mut Validity::default()).await;
        let (mut holder, token) =
            held.map_err(|failure| Wait { why: failure.to_string(), may_change: !failure.is_final() })?;
        holder.add_authenticated_group();
        if holder.name != requester.name {
            return Err(never("its token is another user's"));
        }
        if scopes::are_limited(holder.scopes()) {
            return Err(never("its token lacks the scope user:full"));
        }
        // A certificate can leave a group out, and works at the API server's own port.
        let (mut later, expiring) = (holder.clone(), tokens.expiring_groups_of(&holder.name));
        later.groups.retain(|group| !expiring.contains(group));
        let binding = |user| self.authorizer.guardrails.binding(user, &self.authorizer.locks.cluster);
        if let Some((rule, may_change)) =
            [&holder, &later].into_iter().filter_map(binding).min_by_key(|it| it.1)
        {
            let binds = if may_change { "may bind, by a damaged group," } else { "binds" };
            let why =
                format!("the guardrail {rule:?} {binds} its requester, and would not bind a certificate");
            return Err(Wait { why, may_change });
        }
        // Other clusters may trust the same CA.
        if !holder.clusters().is_empty() {
            return Err(never("its token is narrowed to some clusters"));
        }
        let is_minted = !token.parent.is_empty() || names::is_robot(&holder.name);
        if is_minted && token.expiry().is_some_and(|end| end < unix_now() + life.as_secs().cast_signed()) {
            return Err(never("the certificate would outlast its minted token"));
        }
        match subject.groups.iter().find(|group| !(requester.in_group(group) && holder.in_group(group))) {
            // This replica may not have seen yet what the one that took the request had.
            Some(group) => Err(Wait {
                why: format!("the requester is not in the group {group:?}"),
                may_change: requester.in_group(group),
            }),
            None => Ok(()),
        }
    }

    async fn allows(&self, requester: &User, subresource: &str) -> Result<String, Wait> {
        let info = RequestInfo {
            subresource: subresource.to_owned(),
            ..RequestInfo::resource("create", csr::GROUP, csr::RESOURCE)
        };
        let permission = format!("create {}", info.full_resource());
        let why = match self
            .authorizer
            .require(Question::new(requester, &info).with(UpstreamCheck::Always))
            .await
        {
            Ok(_) => return Ok(format!("the requester may {permission}")),
            Err(refusal) if refusal.is_doubt() => {
                format!("it is not known whether the requester may {permission}")
            }
            Err(_) => format!("the requester may not {permission}"),
        };
        Err(Wait { why, may_change: true })
    }
}
