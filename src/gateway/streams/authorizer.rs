//! A [`StreamAuthorizer`] authenticates and authorizes an open stream again, whenever `revocation` asks.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use http::Request;
use parking_lot::Mutex;

use crate::base::model::{
    BearerToken, Body, Call, Dependencies, Exchange, Identity, ImpersonationMode, Record, Refusal,
    RequestInfo, TemporaryGroup, User,
};
use crate::base::runtime::Watched;
use crate::identity::authn::Authenticator;
use crate::policy::{Authorizer, Notes, Question, UpstreamCheck};

/// This keeps all that is needed to check a stream's request again.
pub struct StreamRequest {
    pub record: Arc<Record>,
    pub caller: Arc<Identity>,
    /// The credential named this caller when it could last be checked.
    pub own_caller: Arc<Watched<Arc<Identity>>>,
    /// This is that caller with the groups that their access requests give now.
    pub current_caller: Arc<Watched<Arc<Identity>>>,
    /// The caller had these groups when the stream was last allowed.
    pub allowed_with: Mutex<Vec<TemporaryGroup>>,
    pub info: Arc<RequestInfo>,
    token: Option<BearerToken>,
    /// This is what `Impersonate-*` asked for, and the user that came of it.
    impersonation: Option<(Box<User>, Arc<User>)>,
    is_upgrade: bool,
}

impl StreamRequest {
    pub fn of(call: &Call) -> Self {
        let exchange = &call.exchange;
        Self {
            record: exchange.record.clone(),
            caller: call.caller.clone(),
            own_caller: Watched::new(match call.caller.user.without_temporary_groups() {
                Cow::Borrowed(_) => call.caller.clone(),
                Cow::Owned(user) => call.caller.with_user(user),
            }),
            current_caller: Watched::new(call.caller.clone()),
            allowed_with: Mutex::new(call.caller.user.temporary_groups.clone()),
            info: call.info.clone(),
            token: exchange.token.as_ref().map(BearerToken::detached),
            impersonation: exchange.impersonation.clone().zip(call.impersonated.clone()),
            is_upgrade: exchange.upgrade.is_some(),
        }
    }

    pub fn call(&self, http: Request<Body>, caller: Arc<Identity>) -> Call {
        let mut exchange = Exchange::new(http, self.record.clone());
        let impersonated;
        (exchange.impersonation, impersonated) = self.impersonation.clone().unzip();
        Call { exchange, caller, impersonated, info: self.info.clone() }
    }

    /// Returns the user whom policy judges: the impersonated one, or else `caller`.
    pub fn subject<'s>(&'s self, caller: &'s User) -> &'s User {
        self.impersonation.as_ref().map_or(caller, |(_, target)| target)
    }
}

/// A stream authorizer belongs to one configuration, and a reload replaces it.
pub struct StreamAuthorizer {
    pub authenticator: Arc<Authenticator>,
    pub authorizer: Arc<Authorizer>,
    pub max_staleness: Duration,
    /// The upstream is asked this often whether it has come to deny a stream. Zero is never.
    pub review_interval: Duration,
    /// If this is set, shells and logs end with their credential's lifetime, as watches do.
    pub ends_all_on_expiry: bool,
}

impl StreamAuthorizer {
    /// Returns whom the stream's credential names now. `known` is whom it named last.
    pub async fn credential(
        &self,
        stream: &StreamRequest,
        known: &Identity,
    ) -> Result<Arc<Identity>, Refusal> {
        let may_outlive = stream.info.verb != "watch" && !self.ends_all_on_expiry;
        let connection = &stream.record.connection;
        self.authenticator
            .again(known, stream.token.as_ref(), connection, &stream.info.path, may_outlive)
            .await
    }

    pub fn locks(&self, stream: &StreamRequest, dependencies: &mut Dependencies) -> Result<(), Refusal> {
        let caller = &stream.caller.user;
        [caller, stream.subject(caller)]
            .iter()
            .try_for_each(|user| self.authorizer.locks.recheck(user, &stream.info, dependencies))
    }

    /// Passes if `caller` may still do what the stream does. One question that gets no answer does not
    /// hide the refusal of another.
    pub async fn access(
        &self,
        stream: &StreamRequest,
        caller: &User,
        notes: &mut Notes,
    ) -> Result<(), Refusal> {
        let about = |user| Question::new(user, &stream.info).with(UpstreamCheck::UnlessMirrored);
        let holds_across_fleet = stream.impersonation.is_none() && stream.caller.kind.holds_across_fleet();
        let (is_upgrade, impersonator) = (stream.is_upgrade, stream.impersonation.as_ref().map(|_| caller));
        let question =
            Question { is_upgrade, impersonator, holds_across_fleet, ..about(stream.subject(caller)) };
        let verdict = match self.authorizer.decide(question, notes).await {
            Err(refusal) if !refusal.is_doubt() => return Err(refusal),
            // The client must list again, or it would go on with objects that it may no longer see.
            Ok(_) if notes.restrictions.view() != stream.record.view.get().map_or("", String::as_str) => {
                let mut why = vec!["what this request may show has changed; make it again".to_owned()];
                why.extend(
                    notes
                        .restrictions
                        .met
                        .iter()
                        .filter(|(rule, _)| rule.is_enforced())
                        .map(|(_, said)| said.clone()),
                );
                return Err(Refusal::expired(why.join("; ")));
            }
            verdict => verdict.map(drop),
        };
        if let Some((requested, _)) = &stream.impersonation {
            let mode = stream.record.impersonation_mode.get().copied().unwrap_or(ImpersonationMode::Legacy);
            Box::pin(self.authorizer.may_still_act_as(about(caller), requested, mode, notes)).await?;
        }
        verdict
    }

    /// Says how much longer a stream may stay open, if its checks begin to go unanswered now. Where the
    /// answer came from the cluster's mirrors, the time for which those have been cut off counts.
    pub fn grace(&self, rests_on_mirrors: bool) -> Duration {
        self.authorizer.trusted_for().filter(|_| rests_on_mirrors).unwrap_or(self.max_staleness)
    }
}
