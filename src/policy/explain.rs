//! `explain` and `who-can` need more than one decision, so these queries search the whole policy.

use super::authorizer::{Authorizer, Mode, RBAC};
use super::decide::{Question, UpstreamCheck, review_permission};
use super::guardrails::{Found, Written};
use super::scopes;
use crate::base::model::explanation::{AllowedSubject, BoundRule, Step, SubjectList};
use crate::base::model::rbac::Subject;
use crate::base::model::{Refusal, RequestInfo, User, names};

impl Authorizer {
    /// Names each of a new token's scopes whose role does not exist, which is most often a slip.
    pub fn scope_warnings(&self, asked: &[String]) -> Vec<String> {
        let cluster = &self.locks.cluster;
        let warning = |scope: &String| {
            let why = scopes::missing_role(scope, &self.rbac)?;
            Some(format!("the scope {scope} covers nothing at the cluster {cluster}: {why}"))
        };
        asked.iter().filter_map(warning).collect()
    }

    /// Says whether `reviewer`, who may ask about others here, may also learn their stored groups. Those belong
    /// to the home cluster, so another cluster's word is not enough.
    pub async fn shows_stored_groups_to(
        &self,
        reviewer: &User,
        holds_across_fleet: bool,
    ) -> Result<bool, Refusal> {
        let Some(home) = &self.home else { return Ok(true) };
        if !holds_across_fleet {
            return Ok(false);
        }
        let permission = review_permission();
        match home.require(Question::new(reviewer, &permission).with(UpstreamCheck::UnlessMirrored)).await {
            Err(refusal) if refusal.is_doubt() => Err(refusal),
            answer => Ok(answer.is_ok()),
        }
    }

    /// Adds the rules behind RBAC's answers. It may read every binding.
    pub fn add_rules(&self, user: &User, info: &RequestInfo, steps: &mut [Step]) {
        for step in steps.iter_mut().filter(|step| step.authorizer == RBAC) {
            let info = RequestInfo { verb: step.verb.clone().into(), ..info.clone() };
            let judge = self.home_for(&info).unwrap_or(self);
            step.rules = judge.rbac.relevant_rules(&user.at(&judge.locks.cluster), &info);
        }
    }

    /// Lists the rules that RBAC binds to `user`, in any namespace. It reads every binding.
    pub fn all_rules(&self, user: &User) -> Result<Vec<BoundRule>, Refusal> {
        let rules = self.rbac.all_rules(&user.at(&self.locks.cluster));
        rules.map_err(|stale| Refusal::unavailable("RBAC cannot be listed now").because(stale))
    }

    /// Lists the subjects that may make a request. It reads every binding.
    pub fn who_can(&self, info: RequestInfo) -> Result<SubjectList, Refusal> {
        if let Some(home) = self.home_for(&info) {
            let name = &home.locks.cluster;
            return Err(Refusal::bad_request(format_args!(
                "only the cluster {name} governs this; ask there"
            )));
        }
        let unbound = |kind: &str, name: &str, reason: String| AllowedSubject {
            subject: Subject { kind: kind.to_owned(), name: name.to_owned(), ..Subject::default() },
            binding: None,
            role: None,
            reason,
            locked: false,
            guardrail: String::new(),
        };
        let mut subjects = vec![unbound("Group", names::MASTERS, "always allowed".to_owned())];
        let mut unlisted_modes = Vec::new();
        for mode in &self.modes {
            match mode {
                Mode::Rbac => {
                    let unavailable =
                        |stale| Refusal::unavailable("RBAC cannot be listed now").because(stale);
                    subjects.extend(self.rbac.who_can(&info).map_err(unavailable)?);
                }
                Mode::Abac(abac) => subjects.extend(abac.lines_covering(&info).iter().map(|line| {
                    match (&*line.spec.user, &*line.spec.group) {
                        ("", group) => unbound("Group", group, line.to_string()),
                        (user, "") => unbound("User", user, line.to_string()),
                        (user, group) => unbound("User", user, format!("{line}, while in the group {group}")),
                    }
                })),
                Mode::Delegate(_) | Mode::Webhook(..) => unlisted_modes.push(mode.name().to_owned()),
            }
        }
        for AllowedSubject { subject, locked, guardrail, .. } in &mut subjects {
            let mut user = User { groups: vec![names::AUTHENTICATED.to_owned()], ..User::default() };
            match subject.kind.as_str() {
                "Group" => user.groups.push(subject.name.clone()),
                "ServiceAccount" => {
                    user.name = names::service_account(&subject.namespace, &subject.name);
                    user.groups.extend(names::service_account_groups(&subject.namespace));
                }
                _ => {
                    user.name.clone_from(&subject.name);
                    user.groups
                        .extend(self.locks.directory.iter().flat_map(|it| it.groups_of(&subject.name)));
                }
            }
            *locked = !user.name.is_empty() && self.locks.is_on(&user.name);
            let found = self.guardrails.find(&[Some(&user)], &info, Written::default(), &self.locks.cluster);
            *guardrail = found.iter().find_map(Found::forbidden_by).unwrap_or_default().to_owned();
        }
        let about = self.guardrails.about(&info, &self.locks.cluster);
        let guardrails = about.iter().map(|rule| serde_json::json!(rule)).collect();
        subjects.sort_by(|a, b| (&a.subject, &a.binding).cmp(&(&b.subject, &b.binding)));
        Ok(SubjectList { request_info: info, subjects, unlisted_modes, guardrails })
    }
}
