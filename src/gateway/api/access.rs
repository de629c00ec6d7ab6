//! `explanations` say why a request is allowed or refused, and `subjectlists` say who may make it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::Method;
use http::uri::PathAndQuery;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::resource::{Description, Resource, ResourceRequest};
use crate::base::model::explanation::{
    Caller, EXPLANATIONS, Explanation, GROUP, GroupOrigin, SUBJECT_LISTS, Spec,
};
use crate::base::model::{
    CredentialKind, Identity, ImpersonationMode, Refusal, RequestInfo, User, Validity, explanation, names,
};
use crate::identity::authn::StoredTokens;
use crate::policy::admission::Admission;
use crate::policy::{
    Authorizer, Notes, Question, UpstreamCheck, impersonation, request_info, review_permission,
};

/// Anyone may ask, and an answer can scan every binding, so the scans get one core at most.
const CONCURRENT_SCANS: usize = 1;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);
/// Groups that come without a user are judged under this name, which is reserved so that nobody has it.
const ANY_MEMBER: &str = "propylon:any-member";

#[derive(Clone)]
struct Access {
    authorizer: Arc<Authorizer>,
    admission: Arc<Admission>,
    stored_tokens: Option<StoredTokens>,
    permits: Arc<Semaphore>,
}

static EXPLANATION: Description = Description::of_question(GROUP, EXPLANATIONS, "Explanation");
static SUBJECT_LIST: Description = Description::of_question(GROUP, SUBJECT_LISTS, "SubjectList");

struct Explanations(Access);
struct SubjectLists(Access);

pub fn resources(
    authorizer: &Arc<Authorizer>,
    admission: Arc<Admission>,
    stored_tokens: Option<StoredTokens>,
) -> Vec<Arc<dyn Resource>> {
    let permits = Arc::new(Semaphore::new(CONCURRENT_SCANS));
    let access = Access { authorizer: authorizer.clone(), admission, stored_tokens, permits };
    vec![Arc::new(Explanations(access.clone())), Arc::new(SubjectLists(access))]
}

#[async_trait]
impl Resource for Explanations {
    fn description(&self) -> &'static Description {
        &EXPLANATION
    }

    async fn create(&self, request: &ResourceRequest, question: Value) -> Result<Value, Refusal> {
        let explanation = explain(&self.0, request, parse(question)?).await?;
        Ok(EXPLANATION.object(json!({}), json!({"status": explanation})))
    }
}

#[async_trait]
impl Resource for SubjectLists {
    fn description(&self) -> &'static Description {
        &SUBJECT_LIST
    }

    async fn create(&self, request: &ResourceRequest, question: Value) -> Result<Value, Refusal> {
        self.0.check_may_review(request).await?;
        let info = request_in(&parse(question)?)?;
        let subjects = self.0.scan(|authorizer| authorizer.who_can(info)).await??;
        Ok(SUBJECT_LIST.object(json!({}), json!({"status": subjects})))
    }
}

async fn explain(access: &Access, request: &ResourceRequest, spec: Spec) -> Result<Explanation, Refusal> {
    let (caller, subject) = (request.caller.clone(), request.subject.clone());
    // This is the credential of the user in question, if it is known to be theirs.
    let mut holder = None;
    let (user, group_origin) = match &spec.user {
        None => {
            holder = Some(caller.clone());
            (subject, None)
        }
        Some(other) => {
            access.check_may_review(request).await?;
            let (user, origin) = access.complete(request, other.clone()).await?;
            if origin.known && user.in_group(names::AUTHENTICATED_OAUTH) {
                let kind = CredentialKind::OAuthToken;
                let signed_in = Identity::new(user.clone(), kind, String::new(), Validity::default());
                holder = Some(access.authorizer.with_temporary_groups(Arc::new(signed_in)));
            }
            (holder.as_ref().map_or(user, |holder| holder.user.clone()), Some(origin))
        }
    };
    let info = request_in(&spec)?;
    // Naming a user has taken the right to see the cluster's bindings.
    let rules = if spec.all_rules && spec.user.is_some() {
        let user = user.clone();
        access.scan(move |authorizer| authorizer.all_rules(&user)).await??
    } else {
        Vec::new()
    };
    let is_create = info.is_resource_request && info.verb == "create";
    if spec.object.as_ref().is_some_and(|object| !object.is_object() || !is_create) {
        return Err(Refusal::bad_request("spec.object must be an object, and the request a create"));
    }
    let mut notes = Notes { steps: Some(Vec::new()), ..Notes::default() };
    // Only a sign-in makes another user the same person at every cluster.
    let holds_across_fleet = if spec.user.is_none() {
        request.holds_across_fleet
    } else {
        user.in_group(names::AUTHENTICATED_OAUTH)
    };
    let impersonator = request.impersonator().filter(|_| spec.user.is_none());
    let question = Question {
        is_upgrade: spec.upgrade,
        impersonator,
        holds_across_fleet,
        ..Question::new(&user, &info)
    };
    let refusal = match (access.authorizer.decide(question, &mut notes).await.err(), &holder) {
        (Some(refusal), Some(holder)) => {
            Some(access.authorizer.point_to_offer(refusal, question, holder).await)
        }
        (refusal, _) => refusal,
    };
    let mut steps = notes.steps.unwrap_or_default();
    // As for a real request, only those who may write learn what admission knows.
    let (admission, refusal) = match (spec.object, refusal) {
        (Some(object), None) => access.admission.explain(&user, &info, object).await,
        (_, refusal) => (Vec::new(), refusal),
    };
    let explanation = access.scan(move |authorizer| {
        authorizer.add_rules(&user, &info, &mut steps);
        Explanation {
            caller: Caller {
                user: caller.user.clone(),
                credential: caller.kind,
                credential_id: caller.credential_id.clone(),
            },
            user,
            group_origin,
            request_info: info,
            steps,
            admission,
            rules,
            allowed: refusal.is_none(),
            refusal: refusal.as_ref().map(Refusal::to_status),
        }
    });
    explanation.await
}

impl Access {
    /// Adds the groups that `asked` has when they call for themselves, which `kubectl --as` leaves out.
    async fn complete(
        &self,
        request: &ResourceRequest,
        mut asked: User,
    ) -> Result<(User, GroupOrigin), Refusal> {
        let has_only_groups = asked.name.is_empty() && !asked.groups.is_empty();
        if has_only_groups {
            asked.name = ANY_MEMBER.to_owned();
        }
        asked.check_fits_headers().map_err(|why| Refusal::bad_request(format_args!("spec.user: {why}")))?;
        let (known, note) = if has_only_groups {
            (true, "No user was named, so only what these groups are given counts.")
        } else if asked.is_anonymous() || names::split_service_account(&asked.name).is_some() {
            (true, "Kubernetes derives this user's groups from the name, unless some are given.")
        } else {
            self.add_stored_groups(request, &mut asked).await?
        };
        let user = impersonation::target(ImpersonationMode::Legacy, &asked);
        Ok((user, GroupOrigin { known, note: note.to_owned() }))
    }

    /// Returns whether the user's groups are now known, and where they come from.
    async fn add_stored_groups(
        &self,
        request: &ResourceRequest,
        user: &mut User,
    ) -> Result<(bool, &'static str), Refusal> {
        const NOT_STORED: &str = "This user is not stored, so their groups are not known: a JWT or a \
            certificate carries its own. Only the groups shown count here.";
        const WITHHELD: &str = "This user's stored groups are left out, since they take the right to create \
            SubjectAccessReviews at the home cluster. Only the groups shown count here.";
        const NOT_SIGNED_IN: &str = "This user has not signed in yet, and would get these groups by doing so. \
            An identity provider may add more, and a JWT or a certificate carries its own.";
        const STORED: &str = "These include the groups that this user has when signed in. A JWT or a \
            certificate of the same name carries its own.";

        let Some(tokens) = &self.stored_tokens else { return Ok((false, NOT_STORED)) };
        if !self.authorizer.shows_stored_groups_to(&request.subject, request.holds_across_fleet).await? {
            return Ok((false, WITHHELD));
        }
        let Some(stored) = tokens.as_signed_in(&user.name).await? else { return Ok((false, NOT_STORED)) };
        let origin = if stored.uid.is_empty() { (false, NOT_SIGNED_IN) } else { (true, STORED) };
        user.groups.retain(|group| !stored.in_group(group));
        user.groups.extend(stored.groups);
        if user.uid.is_empty() {
            user.uid = stored.uid;
        }
        Ok(origin)
    }

    /// The answers show the cluster's bindings, so the cluster must grant the right too.
    async fn check_may_review(&self, request: &ResourceRequest) -> Result<(), Refusal> {
        let permission = review_permission();
        let question = request.question(&permission).with(UpstreamCheck::UnlessMirrored);
        self.authorizer.require(question).await.map(drop)
    }

    async fn scan<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Authorizer) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let permit = tokio::time::timeout(QUEUE_TIMEOUT, self.permits.clone().acquire_owned()).await;
        let permit = permit.map_err(|_| {
            Refusal::too_many_requests("too many questions about access are waiting", Duration::ZERO)
        })?;
        let authorizer = self.authorizer.clone();
        let answer = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work(&authorizer)
        });
        answer.await.map_err(Refusal::internal)
    }
}

fn parse(question: Value) -> Result<Spec, Refusal> {
    serde_json::from_value::<explanation::Question>(question)
        .map(|question| question.spec)
        .map_err(|error| Refusal::bad_request(format_args!("the body is not a valid question: {error}")))
}

fn request_in(spec: &Spec) -> Result<RequestInfo, Refusal> {
    match (&spec.attributes, &spec.method, &spec.target) {
        (Some(attributes), None, None) => Ok(attributes.clone()),
        (None, Some(method), Some(target)) => {
            let method: Method =
                method.parse().map_err(|_| Refusal::bad_request("spec.method is not an HTTP method"))?;
            let target: PathAndQuery =
                target.parse().map_err(|_| Refusal::bad_request("spec.target is not a path and query"))?;
            request_info::resolve(&method, target.path(), target.query().unwrap_or_default())
        }
        _ => Err(Refusal::bad_request("spec needs either attributes, or method and target")),
    }
}
