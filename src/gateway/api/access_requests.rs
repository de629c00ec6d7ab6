//! `accessoffers` show what a person may ask for, `accessrequests` ask, and `accessanswers` answer. Anyone may
//! use them, and sees only their own part. The rules are in `gateway::approvals`.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::resource::Cell::{Age, Text};
use super::resource::{Column, Description, Resource, ResourceRequest, stamped};
use crate::base::config::AccessOffer;
use crate::base::model::access::{ANSWERS, AccessRequest, OFFERS, Person, REQUESTS, State, length};
use crate::base::model::explanation::GROUP;
use crate::base::model::{Refusal, Witness, unix_now};
use crate::gateway::approvals::{Actor, Approvals, Reply, Wish};
use crate::identity::offers::{Offers, is_approver, is_eligible};
use crate::identity::store::Kind;
use crate::policy::{Authorizer, Question};

static OFFER: Description = Description {
    group: GROUP,
    plural: OFFERS,
    kind: "AccessOffer",
    verbs: &["get", "list", "watch"],
    columns: &[
        Column("Group", Text("/spec/group")),
        Column("Clusters", Text("/spec/clusters")),
        Column("Max Duration", Text("/spec/maxDuration")),
        Column("Approvals", Text("/spec/approvals")),
        Column("Description", Text("/spec/description")),
    ],
    fields: &[],
};
static REQUEST: Description = Description {
    group: GROUP,
    plural: REQUESTS,
    kind: "AccessRequest",
    verbs: &["get", "list", "watch", "create"],
    columns: &[
        Column("User", Text("/status/user")),
        Column("Offer", Text("/spec/offer")),
        Column("State", Text("/status/state")),
        Column("For", Text("/spec/for")),
        Column("Expires", Text("/status/expires")),
        Column("Reason", Text("/spec/reason")),
        Column("Age", Age("/metadata/creationTimestamp")),
    ],
    fields: &["spec.offer", "status.state", "status.user"],
};
static ANSWER: Description = Description::of_question(GROUP, ANSWERS, "AccessAnswer");

#[derive(Clone)]
struct Shared {
    /// This is `None` without a store.
    approvals: Option<Arc<Approvals>>,
    authorizer: Arc<Authorizer>,
}

struct AccessOffers(Shared);
struct AccessRequests(Shared);
struct AccessAnswers(Shared);

pub fn resources(approvals: Option<Arc<Approvals>>, authorizer: &Arc<Authorizer>) -> [Arc<dyn Resource>; 3] {
    let shared = Shared { approvals, authorizer: authorizer.clone() };
    [
        Arc::new(AccessOffers(shared.clone())),
        Arc::new(AccessRequests(shared.clone())),
        Arc::new(AccessAnswers(shared)),
    ]
}

impl Shared {
    fn approvals(&self) -> Result<&Approvals, Refusal> {
        let why = "nothing can be asked for, since the gateway's configuration has no accessRequests.offers";
        self.approvals.as_deref().ok_or_else(|| Refusal::method_not_allowed(why))
    }

    /// Says whether a role lets the caller read what is not theirs. In doubt they still see their own.
    async fn sees_all(&self, request: &ResourceRequest) -> bool {
        let question = Question { needs_grant: true, ..request.question(&request.info) };
        self.authorizer.require(question).await.is_ok()
    }
}

/// A client that hangs up between the write and its report must not get access unannounced.
async fn to_the_end<T: Send + 'static>(
    step: impl Future<Output = Result<T, Refusal>> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::spawn(step).await.map_err(Refusal::internal)?
}

fn actor(request: &ResourceRequest) -> Actor<'_> {
    Actor {
        caller: &request.caller,
        is_impersonating: request.impersonator().is_some(),
        info: &request.info,
        is_dry_run: request.is_dry_run,
    }
}

/// Offers and requests are shown as they concern one caller.
struct Viewer<'v> {
    offers: &'v Offers,
    request: &'v ResourceRequest,
    proof: String,
    can_act: bool,
}

impl<'v> Viewer<'v> {
    fn new(offers: &'v Offers, request: &'v ResourceRequest) -> Self {
        let proof = Offers::proof(&request.caller, &offers.home).filter(|_| request.impersonator().is_none());
        Self { offers, request, proof: proof.unwrap_or_default(), can_act: actor(request).unfit().is_none() }
    }

    fn is(&self, person: &Person) -> bool {
        Offers::is_same(person, &self.request.caller, &self.proof)
    }

    fn may_be(&self, person: &Person) -> bool {
        person.proofs.contains(&self.proof) || person.names().any(|name| *name == self.request.subject.name)
    }

    fn approves(&self, stored: &AccessRequest) -> bool {
        self.offers.of(stored).is_some_and(|offer| is_approver(offer, &self.request.subject))
    }

    fn is_party_to(&self, stored: &AccessRequest) -> bool {
        self.is(&stored.requester) || self.approves(stored) || stored.answers.iter().any(|it| self.is(&it.by))
    }

    fn offer(&self, offer: &AccessOffer, sees_all: bool) -> Option<Value> {
        let user = &self.request.subject;
        let (eligible, approver) = (is_eligible(offer, user), is_approver(offer, user));
        let spec = json!({
            "description": offer.description,
            "group": offer.group,
            "clusters": offer.clusters,
            "maxDuration": length(offer.max_duration.0.as_secs()),
            "approvals": if offer.is_self_approved() { 0 } else { offer.approvals },
            "selfApproved": offer.is_self_approved(),
        });
        let fields = json!({"spec": spec, "status": {"eligible": eligible, "approver": approver}});
        (sees_all || eligible || approver).then(|| OFFER.object(json!({"name": offer.name}), fields))
    }

    fn object(&self, stored: &AccessRequest) -> Value {
        let time = |second: Option<i64>| second.and_then(|second| Timestamp::from_second(second).ok());
        let now = unix_now();
        let (state, own, approves) =
            (stored.state_at(now), self.is(&stored.requester), self.approves(stored));
        let has_had_say =
            self.may_be(&stored.requester) || stored.answers.iter().any(|it| self.may_be(&it.by));
        let answers = stored.answers.iter().map(
            |it| json!({"user": it.by.name, "answer": it.verdict, "note": it.note, "time": time(Some(it.time))}),
        );
        let status = json!({
            "state": state,
            "user": stored.requester.name,
            "group": stored.group,
            "clusters": stored.clusters,
            "approvalsNeeded": stored.approvals_needed,
            "selfApproved": stored.self_approved,
            "answers": answers.collect::<Value>(),
            "lapses": time((state == State::Pending).then_some(stored.lapses)),
            "starts": time(stored.starts),
            "expires": time(stored.expires),
            "ended": time(stored.overdue(now).map(|(_, since)| since).or(stored.ended)),
            "endedBy": Some(&stored.ended_by).filter(|by| !by.is_empty()),
            "endReason": Some(&stored.end_reason).filter(|reason| !reason.is_empty()),
            "own": own,
            "canAnswer": self.can_act && state == State::Pending && approves && !has_had_say,
            "canEnd": self.can_act && state.is_open() && (own || approves),
        });
        let created = time(Some(stored.asked.as_second()));
        let spec = json!({"offer": stored.offer, "for": length(stored.seconds), "reason": stored.reason});
        REQUEST.object(
            json!({"name": stored.name, "uid": stored.uid, "creationTimestamp": created}),
            json!({"spec": spec, "status": status}),
        )
    }
}

#[async_trait]
impl Resource for AccessOffers {
    fn description(&self) -> &'static Description {
        &OFFER
    }

    async fn list(&self, request: &ResourceRequest) -> Result<Vec<Value>, Refusal> {
        let Some(offers) = &self.0.authorizer.offers else { return Ok(Vec::new()) };
        let (sees_all, viewer) = (self.0.sees_all(request).await, Viewer::new(offers, request));
        Ok(offers.config.offers.iter().filter_map(|offer| viewer.offer(offer, sees_all)).collect())
    }

    async fn get(&self, request: &ResourceRequest) -> Result<Value, Refusal> {
        let name = &request.info.name;
        let found = self.list(request).await?.into_iter().find(|offer| offer["metadata"]["name"] == *name);
        found.ok_or_else(|| OFFER.not_found(name))
    }
}

#[async_trait]
impl Resource for AccessRequests {
    fn description(&self) -> &'static Description {
        &REQUEST
    }

    fn witnesses(&self) -> Vec<Witness> {
        self.0.approvals.iter().map(|it| it.offers.directory.access_requests().all.witness()).collect()
    }

    async fn list(&self, request: &ResourceRequest) -> Result<Vec<Value>, Refusal> {
        let Some(approvals) = &self.0.approvals else { return Ok(Vec::new()) };
        let (sees_all, viewer) = (self.0.sees_all(request).await, Viewer::new(&approvals.offers, request));
        let (directory, name) = (&approvals.offers.directory, &request.info.name);
        directory.check()?;
        let all = directory.access_requests().all.get();
        let named = all.values().filter(|it| name.is_empty() || it.name == *name);
        let mut shown: Vec<_> = named.filter(|it| sees_all || viewer.is_party_to(it)).collect();
        shown.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(shown.into_iter().map(|stored| viewer.object(stored)).collect())
    }

    async fn get(&self, request: &ResourceRequest) -> Result<Value, Refusal> {
        let name = &request.info.name;
        let Some(approvals) = &self.0.approvals else { return Err(REQUEST.not_found(name)) };
        let found =
            approvals.offers.directory.backend().get::<AccessRequest>(Kind::AccessRequest, name).await?;
        let viewer = Viewer::new(&approvals.offers, request);
        let Some((stored, _)) = found else { return Err(REQUEST.not_found(name)) };
        if !viewer.is_party_to(&stored) && !self.0.sees_all(request).await {
            return Err(REQUEST.not_found(name));
        }
        Ok(viewer.object(&stored))
    }

    async fn create(&self, request: &ResourceRequest, sent: Value) -> Result<Value, Refusal> {
        let (approvals, name) = (self.0.approvals()?, sent["metadata"]["name"].as_str().unwrap_or_default());
        let wish = Wish::deserialize(&sent["spec"])
            .map_err(|why| Refusal::invalid(REQUEST.kind, name, "spec", why))?;
        let owned = (self.0.approvals.clone(), request.clone(), name.to_owned());
        let stored = to_the_end(async move {
            let (approvals, request, name) = owned;
            approvals.ok_or_else(Refusal::no_such_route)?.ask(&actor(&request), &name, wish).await
        })
        .await?;
        let home = &approvals.offers.home;
        let reaches_further =
            approvals.offers.of(&stored).is_some_and(|it| it.clusters.iter().any(|it| it != home));
        if reaches_further && !request.caller.kind.holds_across_fleet() {
            request.warn(format!(
                "this credential counts only at the cluster {home}; sign in to ask for the others"
            ));
        }
        let object = Viewer::new(&approvals.offers, request).object(&stored);
        request.record.name_object(&stored.name);
        request.note_change(&json!({"requested": object["spec"]}));
        Ok(stamped(object))
    }
}

#[async_trait]
impl Resource for AccessAnswers {
    fn description(&self) -> &'static Description {
        &ANSWER
    }

    async fn create(&self, request: &ResourceRequest, sent: Value) -> Result<Value, Refusal> {
        let approvals = self.0.approvals()?;
        let reply = Reply::deserialize(&sent["spec"])
            .map_err(|why| Refusal::invalid(ANSWER.kind, "", "spec", why))?;
        let owned = (self.0.approvals.clone(), request.clone());
        let stored = to_the_end(async move {
            let (approvals, request) = owned;
            approvals.ok_or_else(Refusal::no_such_route)?.answer(&actor(&request), reply).await
        })
        .await?;
        let object = Viewer::new(&approvals.offers, request).object(&stored);
        request.record.name_object(&stored.name);
        request.note_change(&json!({"answered": sent["spec"]}));
        Ok(ANSWER
            .object(json!({"name": stored.name}), json!({"spec": sent["spec"], "status": object["status"]})))
    }
}
