//! [`Authorizer::decide`] is the one answer to "may this happen?". Requests, `--as`, open streams, `explain`,
//! `can-i`, project lists, admission plugins and the certificate approver all call it, so they cannot disagree.
//!
//! A new rule about who may do what belongs there, beside the lock check. If the rule reads state that can
//! change, `note_dependencies` must take a witness of it, or open streams miss the change. `who_can` searches
//! the policy from the other side, and needs the rule too.

use std::sync::Arc;

use super::authorizer::{Authorizer, Mode};
use super::guardrails::{Namespaces, Restrictions, Ruling, Written};
use super::{agents, scopes};
use crate::base::config::FailurePolicy;
use crate::base::model::explanation::{Answer, CLUSTERS, GROUP, SUBJECT_LISTS, Step};
use crate::base::model::{Call, Decision, Dependencies, Reason, Refusal, RequestInfo, User, names};

const BUILT_IN: &str = "built-in policy";
const GUARDRAILS: &str = "guardrails";

/// A question asks whether `user` may do what `info` describes.
#[derive(Clone, Copy)]
pub struct Question<'q> {
    pub user: &'q User,
    pub info: &'q RequestInfo,
    /// This caller acts as `user` by `--as`, and sheds no guardrail by it.
    pub impersonator: Option<&'q User>,
    pub written: Written<'q>,
    /// The request switches protocols, as an exec does.
    pub is_upgrade: bool,
    /// The rights that everyone has to their own things do not count.
    pub needs_grant: bool,
    /// The modes are not asked, because the cluster's own answer is known or will be fetched anyway.
    pub leaves_modes_to_cluster: bool,
    /// The user is the same person at every cluster, as `Call::holds_across_fleet` says.
    pub holds_across_fleet: bool,
    pub upstream: UpstreamCheck,
}

/// This says whether the API server must agree too, since the gateway never widens what a cluster allows.
#[derive(Clone, Copy, PartialEq)]
pub enum UpstreamCheck {
    /// The request is about to be forwarded, and the API server will judge it then.
    NotNeeded,
    /// The API server is asked unless the mirror of its RBAC allows the request.
    UnlessMirrored,
    /// The right hands out the cluster's own rights, so the API server is asked whatever the modes are.
    Always,
}

impl<'q> Question<'q> {
    pub fn new(user: &'q User, info: &'q RequestInfo) -> Self {
        Self {
            user,
            info,
            impersonator: None,
            written: Written::default(),
            is_upgrade: false,
            needs_grant: false,
            leaves_modes_to_cluster: false,
            holds_across_fleet: false,
            upstream: UpstreamCheck::NotNeeded,
        }
    }

    /// Asks about the subject of `call`.
    pub fn of(call: &'q Call, info: &'q RequestInfo) -> Self {
        let impersonator = call.impersonated.as_ref().map(|_| &call.caller.user);
        Self {
            impersonator,
            holds_across_fleet: call.holds_across_fleet(),
            ..Self::new(call.subject(), info)
        }
    }

    pub fn with(self, upstream: UpstreamCheck) -> Self {
        Self { upstream, ..self }
    }
}

/// A decision writes down here how it came about.
#[derive(Default)]
pub struct Notes {
    /// Each authorizer's answer is added if this is `Some`.
    pub steps: Option<Vec<Step>>,
    /// These say when the decision must be made again. They are complete only with `UnlessMirrored`.
    pub dependencies: Dependencies,
    /// This is the answer behind a refusal, which `can-i` reports in place of the refusal's whole message.
    pub refused_by: Option<Decision>,
    /// Whoever serves the request must apply these.
    pub restrictions: Restrictions,
    /// No webhook or upstream is asked, and only what is sure without them is allowed.
    pub asks_nobody: bool,
}

impl Authorizer {
    /// Calls [`Self::decide`] for a caller that needs no notes.
    pub async fn require(&self, question: Question<'_>) -> Result<Reason, Refusal> {
        self.decide(question, &mut Notes::default()).await
    }

    /// Applies locks, the credential's reach, guardrails, an agent's limits, scopes, the built-in rights,
    /// `system:masters` and the modes, in that order.
    pub async fn decide(&self, question: Question<'_>, notes: &mut Notes) -> Result<Reason, Refusal> {
        let judge = self.home_for(question.info).unwrap_or(self);
        // A group that was granted for this cluster must not count where another one judges.
        let counted = question.user.at(&judge.locks.cluster);
        let question = Question { user: &counted, ..question };
        let Question { user, info, upstream, .. } = question;
        if notes.steps.is_some() {
            for given in &user.temporary_groups {
                let until = jiff::Timestamp::from_second(given.expires).unwrap_or_default();
                let said = format!("{} gives the group {} until {until}", given.request, given.group);
                notes.record("access requests", info, Decision::NoOpinion(said));
            }
        }
        let asks_upstream = match upstream {
            UpstreamCheck::NotNeeded => false,
            UpstreamCheck::UnlessMirrored => {
                if let Some(witness) = self.guardrails.witness() {
                    notes.dependencies.validity.rests_on(witness);
                }
                !judge.note_dependencies(question, &mut notes.dependencies)
                    && self.upstream_decides_too(user, info)
            }
            UpstreamCheck::Always => true,
        };
        if let Err(locked) = self.locks.check(user) {
            notes.refused_by = Some(notes.record("locks", info, locked.decision()));
            return Err(locked.refusal(info));
        }
        if let Some(why) = self.out_of_reach(question) {
            return Err(notes.refuse("clusters", info, why));
        }
        let found = self.guardrails.find(
            &[Some(user), question.impersonator],
            info,
            question.written,
            &judge.locks.cluster,
        );
        // No rule keeps someone from their own things, such as revoking their token.
        let is_own = || {
            !question.needs_grant
                && question.impersonator.is_none()
                && (self.right_within_scopes(user, info).is_some() || info.is_for(GROUP, CLUSTERS))
        };
        // Doubt comes last, so that it hides no refusal, which ends a stream sooner.
        let mut doubt = None;
        if !found.is_empty() && !is_own() {
            match Box::pin(notes.restrictions.enforce(found, info, self.is_namespaced(info))).await? {
                Ruling::Forbidden(why) => return Err(notes.refuse(GUARDRAILS, info, why)),
                Ruling::Unsure(why) => doubt = Some(why),
                Ruling::Passed => {}
            }
            if notes.steps.is_some() {
                for (_, said) in notes.restrictions.met.clone() {
                    notes.record(GUARDRAILS, info, Decision::NoOpinion(said));
                }
            }
        }
        self.limit_agents_and_masks(question, notes)?;
        // The right that a request takes is also the one that its refusal must name.
        let review = (info.verb == "create" && info.is_for(GROUP, SUBJECT_LISTS)).then(review_permission);
        let info = review.as_ref().unwrap_or(info);
        let reason = match judge.check_right(Question { info, ..question }, notes).await {
            Err(refusal) if !refusal.is_doubt() && self.would_filter_namespaces(user, info) => {
                let reason: Reason = Arc::new("users are shown the namespaces that they may get");
                notes.record(BUILT_IN, info, Decision::Allow(reason.clone()));
                (notes.refused_by, notes.restrictions.lists_own_namespaces) = (None, true);
                return notes.allow_unless(doubt, info, reason);
            }
            verdict => verdict?,
        };
        if let Some(create) = upgrade_permission(question) {
            Box::pin(self.check_right(Question { info: &create, ..question }, notes)).await?;
        }
        if let Some(upstream) = self.delegate.as_ref().filter(|_| asks_upstream) {
            Box::pin(upstream.decide(user, info, &mut notes.dependencies)).await.into_result(user, info)?;
        }
        notes.allow_unless(doubt, info, reason)
    }

    /// Says whether the request is answered with the user's own namespaces, unless they may list them all.
    pub fn would_filter_namespaces(&self, user: &User, info: &RequestInfo) -> bool {
        self.filters_namespaces
            && matches!(&*info.verb, "list" | "watch")
            && info.is_for("", "namespaces")
            && info.subresource.is_empty()
            && user.in_group(names::AUTHENTICATED)
    }

    /// Says whether a collection has objects in namespaces, or is that of the namespaces themselves.
    async fn is_namespaced(&self, info: &RequestInfo) -> Result<bool, Refusal> {
        let unknown = |cause| {
            Refusal::unavailable("a guardrail needs the cluster's discovery, which cannot be read now")
                .because(cause)
        };
        match &self.discovery {
            _ if self.is_served_here(info) => Ok(false),
            Some(discovery) if !info.is_for("", "namespaces") => {
                discovery.is_namespaced(info).await.map_err(unknown)
            }
            _ => Ok(true),
        }
    }

    fn limit_agents_and_masks(&self, question: Question<'_>, notes: &mut Notes) -> Result<(), Refusal> {
        let Question { user, info, is_upgrade, .. } = question;
        let is_for_secrets = info.is_for("", "secrets");
        // Whoever has read a mask can hand it to someone who sees values.
        notes.restrictions.may_write_mask = is_for_secrets
            && matches!(&*info.verb, "create" | "update" | "patch")
            && (self.has_sign_in || self.guardrails.has_masks);
        if info.is_for("authorization.k8s.io", "selfsubjectrulesreviews")
            && self.guardrails.binding(user, &self.locks.cluster).is_some()
        {
            notes
                .restrictions
                .warnings
                .push("guardrails refuse some of this; ask about a single action".to_owned());
        }
        let Some(agent) = user.agent() else { return Ok(()) };
        if let Some(what) = agents::forbidden(info, is_upgrade) {
            let why = format!("this is the token of the agent {agent}, and an agent cannot {what}");
            return Err(notes.refuse("agent", info, why));
        }
        if is_for_secrets {
            let said = "the values of Secrets are masked for an agent's token";
            notes.record("agent", info, Decision::NoOpinion(said.to_owned()));
            notes.restrictions.masked.push(Namespaces::default());
            notes.restrictions.warnings.push(said.to_owned());
        }
        Ok(())
    }

    async fn check_right(&self, question: Question<'_>, notes: &mut Notes) -> Result<Reason, Refusal> {
        let Question { user, info, .. } = question;
        let decision = match self.apply_scopes_and_built_in_rights(question, notes) {
            Some(decision) => decision,
            None if question.leaves_modes_to_cluster => Decision::Allow(Arc::new("left to the cluster")),
            None => self.ask_modes(user, info, notes).await,
        };
        if !matches!(decision, Decision::Allow(_)) {
            notes.refused_by = Some(decision.clone());
        }
        decision.into_result(user, info).map_err(|refusal| match &self.access_hint {
            Some(hint) if refusal.code() == http::StatusCode::FORBIDDEN => refusal.with_advice(hint),
            _ => refusal,
        })
    }

    /// Returns `None` if the request is left to the modes.
    pub(super) fn apply_scopes_and_built_in_rights(
        &self,
        question: Question<'_>,
        notes: &mut Notes,
    ) -> Option<Decision> {
        let Question { user, info, needs_grant, .. } = question;
        if let Some(reason) = self.right_beyond_scopes(user, info).filter(|_| !needs_grant) {
            return Some(notes.record(BUILT_IN, info, Decision::Allow(Arc::new(reason))));
        }
        if !user.scopes().is_empty() {
            let covered = self.request_for_scopes(info);
            if let Some(refused) = scopes::narrow(user.scopes(), covered.as_ref().unwrap_or(info), &self.rbac)
            {
                return Some(notes.record("scopes", info, refused));
            }
            if notes.steps.is_some() {
                notes.record("scopes", info, Decision::NoOpinion("a scope covers the request".to_owned()));
            }
        }
        let reason = self.right_within_scopes(user, info).filter(|_| !needs_grant)?;
        Some(notes.record(BUILT_IN, info, Decision::Allow(Arc::new(reason))))
    }

    /// The first allow or deny ends the search.
    async fn ask_modes(&self, user: &User, info: &RequestInfo, notes: &mut Notes) -> Decision {
        if user.in_group(names::MASTERS) {
            return notes.record(names::MASTERS, info, Decision::Allow(self.as_master.clone()));
        }
        let mut reasons: Vec<String> = Vec::new();
        let mut outage = None;
        for mode in &self.modes {
            let decision = match mode {
                Mode::Rbac => self.rbac.decide(user, info),
                Mode::Abac(abac) => abac.decide(user, info),
                Mode::Webhook(..) if notes.asks_nobody => return Decision::NoOpinion(String::new()),
                Mode::Delegate(_) if notes.asks_nobody => self.rbac.decide(user, info),
                Mode::Webhook(reviews, _) => {
                    Box::pin(reviews.decide(user, info, &mut notes.dependencies)).await
                }
                Mode::Delegate(reviews) => {
                    // Its answer is the API server's whole message, RBAC's part included.
                    reasons.retain(|reason| !reason.starts_with("RBAC: "));
                    Box::pin(reviews.decide(user, info, &mut notes.dependencies)).await
                }
            };
            match (notes.record(mode.name(), info, decision), mode) {
                (decision @ (Decision::Allow(_) | Decision::Deny(_)), _)
                | (decision @ Decision::Unavailable(_), Mode::Webhook(_, FailurePolicy::Deny)) => {
                    return decision;
                }
                (Decision::NoOpinion(reason), _) => reasons
                    .extend(Some(reason).filter(|reason| !reason.is_empty() && !reasons.contains(reason))),
                (Decision::Unavailable(cause), _) => outage = Some(cause),
            }
        }
        outage.map_or_else(|| Decision::NoOpinion(reasons.join("\n")), Decision::Unavailable)
    }
}

impl Notes {
    /// Records a deny, and returns its refusal.
    fn refuse(&mut self, authorizer: &str, info: &RequestInfo, why: String) -> Refusal {
        let refusal = Refusal::forbidden(info, &why);
        self.refused_by = Some(self.record(authorizer, info, Decision::Deny(why)));
        refusal
    }

    /// Allows the request, unless a guardrail may bind its user.
    fn allow_unless(
        &mut self,
        doubt: Option<String>,
        info: &RequestInfo,
        reason: Reason,
    ) -> Result<Reason, Refusal> {
        let Some(why) = doubt else { return Ok(reason) };
        self.record(GUARDRAILS, info, Decision::Unavailable(why.clone()));
        Err(Refusal::unavailable(&why).because(why))
    }

    fn record(&mut self, authorizer: &str, info: &RequestInfo, decision: Decision) -> Decision {
        if let Some(steps) = &mut self.steps {
            let (answer, reason) = match &decision {
                Decision::Allow(reason) => (Answer::Allow, reason.to_string()),
                Decision::Deny(reason) => (Answer::Deny, reason.clone()),
                Decision::NoOpinion(reason) => (Answer::NoOpinion, reason.clone()),
                // The cause names servers and addresses, which are the operator's to know.
                Decision::Unavailable(_) => (Answer::Unavailable, String::new()),
            };
            let (authorizer, verb) = (authorizer.to_owned(), info.verb.to_string());
            steps.push(Step { authorizer, verb, answer, reason, rules: Vec::new() });
        }
        decision
    }
}

/// A websocket opens with GET, so the right to read would otherwise be enough for a shell.
pub(super) fn upgrade_permission(Question { info, is_upgrade, .. }: Question<'_>) -> Option<RequestInfo> {
    // A node's proxy leads to the kubelet's own exec, in any pod of the node.
    let opens_tunnel =
        info.opens_tunnel_to_pod() || (info.is_for("", "nodes") && info.subresource == "proxy");
    (is_upgrade && opens_tunnel && info.verb != "create")
        .then(|| RequestInfo { verb: "create".into(), ..info.clone() })
}

/// Returns the right that it takes to learn about anybody else's access.
pub fn review_permission() -> RequestInfo {
    RequestInfo {
        api_version: "v1".to_owned(),
        ..RequestInfo::resource("create", "authorization.k8s.io", "subjectaccessreviews")
    }
}
