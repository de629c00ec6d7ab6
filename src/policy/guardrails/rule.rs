//! A [`Rule`] is one guardrail, with a tally of whom it has met.

use std::collections::BTreeMap;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;

use super::effects::Effect;
use crate::base::config::{Enforcement, Guardrail, GuardrailAction, Match};
use crate::base::model::rbac::path_matches;
use crate::base::model::{RequestInfo, User, quoted, this_second};
use crate::policy::matching::{Action, fits};

/// A rule remembers this many callers, and forgets the one that it met longest ago.
const MAX_CALLERS: usize = 200;
const MAX_SHOWN: usize = 200;

pub struct Rule {
    pub config: Guardrail,
    /// This is `match` as it is applied.
    pub(super) selector: Match,
    tally: Mutex<Tally>,
}

#[derive(Clone, Default)]
pub struct Tally {
    pub count: u64,
    /// The keys are a user, an agent and a cluster.
    pub callers: BTreeMap<[String; 3], Caller>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    pub count: u64,
    pub last_seen: Timestamp,
    pub last_request: String,
}

/// These are the namespaces in which a rule holds for one user and action.
#[derive(Clone, Debug, Default)]
pub struct Namespaces {
    /// With no entry, this is all of them.
    pub within: Vec<String>,
    pub except: Vec<String>,
}

impl Namespaces {
    pub fn contains(&self, namespace: &str) -> bool {
        fits(&self.within, namespace) && !self.except.iter().any(|pattern| path_matches(pattern, namespace))
    }

    pub fn is_all(&self) -> bool {
        self.except.is_empty() && (self.within.is_empty() || self.within.iter().any(|entry| entry == "*"))
    }
}

impl Rule {
    pub(super) fn new(config: &Guardrail) -> Self {
        let mut selector = config.selector.clone().unwrap_or_default();
        // The reply to any verb can hold a Secret, and OpenShift has a second way to ask for some.
        if config.action == GuardrailAction::MaskSecrets {
            let resources = ["secrets", "imagestreams/secrets"].map(str::to_owned).into();
            selector =
                Match { verbs: Vec::new(), api_groups: Vec::new(), resources, streams: None, ..selector };
        }
        Self { config: config.clone(), selector, tally: Mutex::default() }
    }

    pub fn is_enforced(&self) -> bool {
        self.config.enforcement == Enforcement::Deny
    }

    /// Says whether the rule is about this effect at this cluster, for anybody.
    pub(super) fn covers(&self, effect: &Effect<'_>, cluster: &str) -> bool {
        let selector = &self.selector;
        let mut verbs = effect.also_verbs.iter().copied().chain([effect.action.verb]);
        let is_on_objects =
            selector.resources.is_empty() || selector.resources.iter().any(|it| !it.contains('/'));
        let fits_action = |verb| match effect.is_on_contents {
            true => {
                self.config.action == GuardrailAction::Deny
                    && !selector.namespaces.is_empty()
                    && is_on_objects
                    && fits(&selector.verbs, verb)
            }
            false => selector.fits_action(&Action { verb, ..effect.action.clone() }),
        };
        fits(&selector.clusters, cluster) && verbs.any(fits_action)
    }

    /// Returns where the rule holds for this user and effect, if anywhere.
    pub(super) fn holds_in(&self, user: &User, effect: &Effect<'_>, cluster: &str) -> Option<Namespaces> {
        if self.selector.fits_user(user) { self.would_hold_in(user, effect, cluster) } else { None }
    }

    /// A rule that is not enforced refuses nothing, and so leaves no doubt.
    pub(super) fn hinges_on<'g>(&self, user: &User, unsure: &'g [String]) -> Option<&'g String> {
        self.selector.hinges_on(user, unsure).filter(|_| self.is_enforced())
    }

    /// Supposes that `match` fits the user. Only the groups that they are known to have can except them.
    pub(super) fn would_hold_in(
        &self,
        user: &User,
        effect: &Effect<'_>,
        cluster: &str,
    ) -> Option<Namespaces> {
        if !self.covers(effect, cluster) {
            return None;
        }
        let mut except = Vec::new();
        for exception in &self.config.except {
            // Whoever excepts a resource by name excepts what comes of it.
            let is_named = !exception.resources.is_empty() && !exception.resources.iter().any(|it| it == "*");
            if exception.fits_user(user)
                && (exception.fits_action(&effect.action)
                    || (is_named && exception.fits_action(&effect.asked)))
                && fits(&exception.clusters, cluster)
            {
                if exception.namespaces.is_empty() {
                    return None;
                }
                except.extend(exception.namespaces.iter().cloned());
            }
        }
        Some(Namespaces { within: self.selector.namespaces.clone(), except })
    }

    /// Words what the rule does, such as "forbids this", with its name and its message.
    pub(super) fn says(&self, what: &str) -> String {
        let (name, message) = (quoted(&self.config.name), self.config.message.trim());
        let separator = if message.is_empty() { "" } else { ": " };
        format!("the guardrail {name} {what}{separator}{message}")
    }

    pub fn count(&self, caller: &User, cluster: &str, info: &RequestInfo) {
        let target = if info.is_resource_request { info.full_resource() } else { info.path.as_str().into() };
        let place = if info.namespace.is_empty() { "" } else { " in " };
        let last_request =
            format!("{:.MAX_SHOWN$}", format!("{} {target}{place}{}", info.verb, info.namespace));
        let key = [caller.name.as_str(), caller.agent().unwrap_or_default(), cluster]
            .map(|text| format!("{text:.MAX_SHOWN$}"));
        let tally = &mut *self.tally.lock();
        tally.count += 1;
        let count = tally.callers.remove(&key).map_or(1, |known| known.count + 1);
        if tally.callers.len() >= MAX_CALLERS
            && let Some((oldest, _)) = tally.callers.iter().min_by_key(|(_, caller)| caller.last_seen)
        {
            tally.callers.remove(&oldest.clone());
        }
        tally.callers.insert(key, Caller { count, last_seen: this_second(), last_request });
    }

    pub fn tally(&self) -> Tally {
        self.tally.lock().clone()
    }
}
