//! Asks the stages again about a stream that they once admitted.

use std::sync::Arc;
use std::time::Duration;

use crate::authn::Authenticate;
use crate::authz::Chain;
use crate::impersonation;
use crate::locks::Locks;
use crate::model::{BearerToken, Call, Grounds, Identity, Record, Refusal, RequestInfo, User};
use crate::runtime::Readiness;

/// All that a stream was admitted on.
pub struct Admitted {
    pub record: Arc<Record>,
    pub caller: Arc<Identity>,
    pub info: Arc<RequestInfo>,
    token: Option<BearerToken>,
    /// What `Impersonate-*` asked for, and the user that came of it.
    impersonation: Option<(Box<User>, Arc<User>)>,
    is_upgrade: bool,
}

impl Admitted {
    pub fn of(call: &Call) -> Self {
        let exchange = &call.exchange;
        Self {
            record: exchange.record.clone(),
            caller: call.caller.clone(),
            info: call.info.clone(),
            token: exchange.token.as_ref().map(BearerToken::detached),
            impersonation: exchange.impersonation.clone().zip(call.impersonated.clone()),
            is_upgrade: exchange.upgrade.is_some(),
        }
    }
}

/// The deciding stages of one configuration.
pub struct Judge {
    pub authenticate: Arc<Authenticate>,
    pub locks: Arc<Locks>,
    pub chain: Arc<Chain>,
    pub readiness: Readiness,
    /// Whether shells and logs end with their credential's lifetime, as watches do.
    pub ends_all_on_expiry: bool,
}

impl Judge {
    /// Whom the stream's credential names now. `known` is whom it named last.
    pub async fn credential(&self, stream: &Admitted, known: &Identity) -> Result<Arc<Identity>, Refusal> {
        let may_outlive = stream.info.verb != "watch" && !self.ends_all_on_expiry;
        let connection = &stream.record.connection;
        self.authenticate
            .again(known, stream.token.as_ref(), connection, &stream.info.path, may_outlive)
            .await
    }

    /// Passes if `caller` may still do what the stream does. One question that gets no answer does not
    /// hide the refusal of another.
    pub async fn access(
        &self,
        stream: &Admitted,
        caller: &User,
        grounds: &mut Grounds,
    ) -> Result<(), Refusal> {
        let subject = stream.impersonation.as_ref().map_or(caller, |(_, target)| target);
        for user in [caller, subject] {
            self.locks.recheck(user, &stream.info, &mut grounds.validity)?;
        }
        let rights = stream.impersonation.iter().flat_map(|(asked, _)| impersonation::permissions(asked));
        let rights: Vec<RequestInfo> = rights.collect();
        let mut questions = vec![(subject, &*stream.info, stream.is_upgrade)];
        questions.extend(rights.iter().map(|right| (caller, right, false)));
        let mut doubt = Ok(());
        for (user, info, is_upgrade) in questions {
            match self.chain.recheck(user, info, is_upgrade, grounds).await {
                Err(refusal) if refusal.is_doubt() => doubt = Err(refusal),
                verdict => verdict?,
            }
        }
        doubt
    }

    /// How much longer a stream may stay open unverified, if the doubt begins now.
    pub fn patience(&self) -> Duration {
        self.readiness.trusted_for()
    }
}
