//! Guardrails refuse what RBAC allows. `effects` says what a request can do, [`Guardrails`] finds the rules
//! about that, and `enforce` refuses the request or restricts its reply.

mod effects;
mod enforce;
mod index;
mod rule;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;

pub use effects::Written;
use effects::{Effect, Place};
pub use enforce::{Restrictions, Ruling};
use index::ListIndex;
pub use rule::{Namespaces, Rule};

use super::matching::fits;
use super::scopes::is_discovery;
use crate::base::config::{Faults, Guardrail, GuardrailAction, Match};
use crate::base::model::access::{ANSWERS, REQUESTS};
use crate::base::model::explanation::{EXPLANATIONS, GROUP};
use crate::base::model::{RequestInfo, User, Witness, quoted};
use crate::base::runtime::Retained;
use crate::identity::authn::StoredTokens;

const MAX_RULES: usize = 10_000;
const MAX_NAME_BYTES: usize = 253;
const MAX_MESSAGE_BYTES: usize = 1024;

/// A rule that a reload leaves as it was keeps its tally.
#[derive(Default)]
pub struct Tallies(Retained<Guardrail, Rule>);

/// These are the rules of the whole fleet.
pub struct Guardrails {
    pub rules: Vec<Arc<Rule>>,
    pub has_masks: bool,
    /// These index the users, groups, agents, clusters, namespaces, resources, API groups and verbs.
    lists: [ListIndex; 8],
    /// These know which groups are damaged.
    stored: Option<StoredTokens>,
}

/// This is a rule that holds for a request in some namespaces.
pub struct Found<'f> {
    rule: Arc<Rule>,
    user: &'f User,
    namespaces: Namespaces,
    place: Place<'f>,
    /// The rule holds only if the user is in this damaged group.
    hinges_on: Option<String>,
}

impl Found<'_> {
    /// Says why it is not known whether the rule holds, if it is not.
    pub fn doubt(&self) -> Option<String> {
        let [group, rule, user] =
            [self.hinges_on.as_ref()?, &self.rule.config.name, &self.user.name].map(|name| quoted(name));
        Some(format!(
            "the guardrail {rule} may bind User {user}, since the stored Group {group} cannot be read; \
             an administrator must restore the group, or delete it and create it again"
        ))
    }

    /// Returns the rule's name if it is enforced, whether it refuses or masks.
    pub fn enforced_by(&self) -> Option<&str> {
        self.rule.is_enforced().then_some(self.rule.config.name.as_str())
    }

    /// Returns the rule's name if it refuses the request, whatever the cluster's discovery says.
    pub fn forbidden_by(&self) -> Option<&str> {
        let is_whole = matches!(self.place, Place::In(_) | Place::Anywhere) || self.namespaces.is_all();
        let Guardrail { name, action, .. } = &self.rule.config;
        let is_sure = is_whole && self.hinges_on.is_none();
        (is_sure && self.rule.is_enforced() && *action == GuardrailAction::Deny).then_some(name)
    }
}

impl Default for Guardrails {
    fn default() -> Self {
        Self::of(Vec::new())
    }
}

impl Guardrails {
    pub fn new(config: &[Guardrail], clusters: &[&str], tallies: &Tallies, faults: &mut Faults) -> Self {
        if config.len() > MAX_RULES {
            faults.add("guardrails", format!("can have at most {MAX_RULES} rules"));
            return Self::default();
        }
        let mut names = HashSet::new();
        for (index, rule) in config.iter().enumerate() {
            let field = format!("guardrails[{index}]");
            if !names.insert(&rule.name) {
                faults.add(format!("{field}.name"), "is used twice");
            }
            check(rule, &field, clusters, faults);
        }
        Self::of(config.iter().map(|rule| tallies.0.get(rule.clone(), || Rule::new(rule))).collect())
    }

    fn of(rules: Vec<Arc<Rule>>) -> Self {
        let lists: [fn(&Match) -> &Vec<String>; 8] = [
            |it| &it.users,
            |it| &it.groups,
            |it| &it.agents,
            |it| &it.clusters,
            |it| &it.namespaces,
            |it| &it.resources,
            |it| &it.api_groups,
            |it| &it.verbs,
        ];
        let lists = lists.map(|list| ListIndex::new(rules.iter().map(|rule| list(&rule.selector))));
        let has_masks = rules.iter().any(|rule| rule.config.action == GuardrailAction::MaskSecrets);
        Self { rules, has_masks, lists, stored: None }
    }

    pub fn with_store(self, stored: Option<StoredTokens>) -> Self {
        Self { stored: stored.filter(|_| !self.rules.is_empty()), ..self }
    }

    /// Returns a witness that ends when a group is damaged or repaired. Take it before [`Self::find`].
    pub fn witness(&self) -> Option<Witness> {
        self.stored.as_ref().map(StoredTokens::witness_damage)
    }

    fn unsure_groups_of(&self, user: &User) -> Vec<String> {
        self.stored.as_ref().map(|stored| stored.unsure_groups_of(user)).unwrap_or_default()
    }

    /// Returns each rule that holds or may hold for one of `users`, in the order of the configuration for each
    /// effect.
    pub fn find<'f>(
        &self,
        users: &[Option<&'f User>],
        info: &'f RequestInfo,
        written: Written<'f>,
        cluster: &str,
    ) -> Vec<Found<'f>> {
        let mut found = Vec::new();
        if self.rules.is_empty() || is_exempt(info) {
            return found;
        }
        let (own, further) = effects::of(info, written);
        for effect in [&own].into_iter().chain(&further) {
            for user in users.iter().flatten() {
                let unsure = self.unsure_groups_of(user);
                let Some(candidates) = self.candidates(user, &unsure, effect, cluster) else { continue };
                for rule in index::members(&candidates).filter_map(|index| self.rules.get(index)) {
                    let hinges_on = rule.hinges_on(user, &unsure);
                    let namespaces = match hinges_on {
                        Some(_) => rule.would_hold_in(user, effect, cluster),
                        None => rule.holds_in(user, effect, cluster),
                    };
                    let namespaces = namespaces
                        .filter(|it| !matches!(effect.place, Place::In(name) if !it.contains(name)));
                    found.extend(namespaces.map(|namespaces| Found {
                        rule: rule.clone(),
                        user,
                        namespaces,
                        place: effect.place,
                        hinges_on: hinges_on.cloned(),
                    }));
                }
            }
        }
        found
    }

    fn candidates(
        &self,
        user: &User,
        unsure: &[String],
        effect: &Effect<'_>,
        cluster: &str,
    ) -> Option<index::RuleSet> {
        let [users, groups, agents, clusters, namespaces, resources, api_groups, verbs] = &self.lists;
        let (mut all, resource) = (index::all(self.rules.len()), effect.action.resource.as_ref());
        let rules = &mut all;
        let is_any_left = users.narrow(rules, [user.name.as_str()])
            && groups.narrow(rules, user.groups.iter().chain(unsure).map(String::as_str))
            && agents.narrow(rules, user.agent())
            && clusters.narrow(rules, [cluster])
            && !matches!(effect.place, Place::In(name) if !namespaces.narrow(rules, [name]))
            && verbs.narrow(rules, effect.also_verbs.iter().copied().chain([effect.action.verb]))
            && (effect.is_on_contents
                || (resources.narrow(rules, resource.map(|(_, resource)| &**resource))
                    && api_groups.narrow(rules, resource.map(|(group, _)| *group))));
        is_any_left.then_some(all)
    }

    /// Names an enforced rule that may hold for some request of `user`, and says whether that hinges on a damaged
    /// group. A rule that does not is preferred. It reads every rule.
    pub fn binding(&self, user: &User, cluster: &str) -> Option<(&str, bool)> {
        let unsure = self.unsure_groups_of(user);
        let is_whole = |it: &Match| {
            [&it.verbs, &it.api_groups, &it.resources, &it.namespaces].iter().all(|list| list.is_empty())
                && it.streams.is_none()
                && fits(&it.clusters, cluster)
        };
        let binds = |rule: &&Arc<Rule>| {
            rule.is_enforced()
                && (rule.selector.fits_user(user) || rule.hinges_on(user, &unsure).is_some())
                && fits(&rule.selector.clusters, cluster)
                && !rule.config.except.iter().any(|it| it.fits_user(user) && is_whole(it))
        };
        let hinges = |rule: &Rule| {
            !rule.selector.fits_user(user)
                || rule.config.except.iter().any(|it| is_whole(it) && it.hinges_on(user, &unsure).is_some())
        };
        self.rules
            .iter()
            .filter(binds)
            .map(|rule| (rule.config.name.as_str(), hinges(rule)))
            .min_by_key(|it| it.1)
    }

    /// Returns the rules that hold for a request, depending on who makes it. It reads every rule.
    pub fn about(&self, info: &RequestInfo, cluster: &str) -> Vec<Guardrail> {
        let (own, further) = effects::of(info, Written::default());
        let is_about = |rule: &Rule, effect: &Effect<'_>| {
            rule.covers(effect, cluster)
                && !matches!(effect.place, Place::In(name) if !fits(&rule.selector.namespaces, name))
        };
        let rules = self.rules.iter().filter(|rule| {
            !is_exempt(info) && [&own].into_iter().chain(&further).any(|it| is_about(rule, it))
        });
        rules.map(|rule| rule.config.clone()).collect()
    }
}

/// Every client needs discovery, and whoever is refused must still be able to ask who they are, what they may
/// do and why not, and for access.
fn is_exempt(info: &RequestInfo) -> bool {
    let is_about_oneself = info.verb == "create"
        && ([EXPLANATIONS, REQUESTS, ANSWERS].iter().any(|resource| info.is_for(GROUP, resource))
            || info.is_for("authentication.k8s.io", "selfsubjectreviews")
            || info.is_for("authorization.k8s.io", "selfsubjectaccessreviews")
            || info.is_for("authorization.k8s.io", "selfsubjectrulesreviews"));
    is_about_oneself || is_discovery(info)
}

fn check(rule: &Guardrail, field: &str, clusters: &[&str], faults: &mut Faults) {
    if rule.name.trim().is_empty() || rule.name.len() > MAX_NAME_BYTES || rule.name.contains(char::is_control)
    {
        faults.add(
            format!("{field}.name"),
            format!("is required, as one line of at most {MAX_NAME_BYTES} bytes"),
        );
    }
    if rule.message.len() > MAX_MESSAGE_BYTES {
        faults.add(format!("{field}.message"), format!("can have at most {MAX_MESSAGE_BYTES} bytes"));
    }
    let Some(selector) = &rule.selector else {
        return faults.add(format!("{field}.match"), "is required; write {} for every request");
    };
    selector.check(&format!("{field}.match"), clusters, faults);
    if rule.action == GuardrailAction::MaskSecrets
        && !(fits(&selector.resources, "secrets") && fits(&selector.api_groups, ""))
    {
        faults.add(format!("{field}.match"), "leaves out secrets, which are all that MaskSecrets acts on");
    }
    for (index, exception) in rule.except.iter().enumerate() {
        let field = format!("{field}.except[{index}]");
        exception.check(&field, clusters, faults);
        if *exception == Match::default() {
            faults.add(&field, "is empty, and so would turn the rule off; name whom or what it excepts");
        }
        if !exception.agents.is_empty() {
            faults.add(format!("{field}.agents"), "would except anybody, since people name their own agents");
        }
    }
}
