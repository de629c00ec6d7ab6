//! The rules that hold for a request either refuse it, or restrict what its reply may show.

use std::sync::Arc;

use futures_util::FutureExt;

use super::effects::Place;
use super::{Found, Namespaces, Rule};
use crate::base::config::{Enforcement, GuardrailAction};
use crate::base::model::{Refusal, RequestInfo, quoted};

/// An allowed request is served only under these.
#[derive(Default)]
pub struct Restrictions {
    /// Objects in these namespaces are left out of a list or a watch.
    pub hidden: Vec<Namespaces>,
    /// The values of Secrets in these namespaces are masked.
    pub masked: Vec<Namespaces>,
    /// The request is for all namespaces, and is answered with those that its user may get.
    pub lists_own_namespaces: bool,
    /// The request must be decided again, once the name of the namespace that it creates is known.
    pub needs_new_namespace: bool,
    /// The body may hold a mask that someone has read, which must not be stored as a value.
    pub may_write_mask: bool,
    pub warnings: Vec<String>,
    /// These rules acted on the request or would have, each with what it says.
    pub met: Vec<(Arc<Rule>, String)>,
    /// The only rule in `met` has refused the request.
    pub has_refused: bool,
}

/// This is what the rules make of a request.
pub enum Ruling {
    /// No rule forbids it.
    Passed,
    /// This is what the first rule that forbids it says.
    Forbidden(String),
    /// A rule may act on it, so it cannot be allowed. This says why that is not known.
    Unsure(String),
}

impl Restrictions {
    pub fn changes_reply(&self) -> bool {
        !self.hidden.is_empty() || !self.masked.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        !self.changes_reply()
            && !self.lists_own_namespaces
            && !self.may_write_mask
            && self.warnings.is_empty()
    }

    /// Describes what a stream shows, which must not change while it is open. It is empty if that is everything.
    pub fn view(&self) -> String {
        let Self { hidden, masked, lists_own_namespaces, .. } = self;
        if self.changes_reply() || *lists_own_namespaces {
            format!("{hidden:?} {masked:?} {lists_own_namespaces}")
        } else {
            String::new()
        }
    }

    /// Applies the rules that were found. `is_namespaced` is polled only if the answer matters.
    pub async fn enforce(
        &mut self,
        found: Vec<Found<'_>>,
        info: &RequestInfo,
        is_namespaced: impl Future<Output = Result<bool, Refusal>>,
    ) -> Result<Ruling, Refusal> {
        let is_namespaced = is_namespaced.shared();
        let mut ruling = Ruling::Passed;
        for found in found {
            let doubt = found.doubt();
            let Found { rule, user, namespaces, place, .. } = found;
            let name = quoted(&user.name);
            let forbids = ["forbids", "would forbid"].map(|verb| format!("{verb} this for User {name}"));
            let (what, list) = match place {
                _ if rule.config.action == GuardrailAction::MaskSecrets && info.is_for("", "secrets") => (
                    ["masks", "would mask"].map(|verb| format!("{verb} the values of Secrets")),
                    Some(&mut self.masked),
                ),
                // Another group's resource of that name is no Secret.
                _ if rule.config.action == GuardrailAction::MaskSecrets && info.subresource.is_empty() => {
                    continue;
                }
                Place::Unnamed if !namespaces.is_all() => {
                    self.needs_new_namespace = true;
                    continue;
                }
                Place::Collection if !namespaces.is_all() => match is_namespaced.clone().await {
                    Ok(false) if !namespaces.contains("") => continue,
                    Ok(true) if namespaces.within == [""] => continue,
                    Ok(true) if info.verb != "deletecollection" => {
                        let which = describe(&namespaces);
                        (
                            ["hides", "would hide"].map(|verb| format!("{verb} {which}")),
                            Some(&mut self.hidden),
                        )
                    }
                    Err(refusal) if rule.is_enforced() => return Err(refusal),
                    Err(_) => continue,
                    _ => (forbids, None),
                },
                _ => (forbids, None),
            };
            if let Some(why) = doubt {
                ruling = Ruling::Unsure(why);
                continue;
            }
            let (said, is_enforced) =
                (rule.says(&what[usize::from(!rule.is_enforced())]), rule.is_enforced());
            match list {
                None if is_enforced => {
                    (self.met, self.has_refused) = (vec![(rule, said.clone())], true);
                    return Ok(Ruling::Forbidden(said));
                }
                Some(list) if is_enforced => list.push(namespaces),
                _ => {}
            }
            if !self.met.iter().any(|(known, _)| Arc::ptr_eq(known, &rule)) {
                self.warnings.extend((rule.config.enforcement != Enforcement::Audit).then(|| said.clone()));
                self.met.push((rule, said));
            }
        }
        Ok(ruling)
    }
}

fn describe(Namespaces { within, except }: &Namespaces) -> String {
    let within = if within.is_empty() {
        "all namespaces".to_owned()
    } else {
        format!("the namespaces {}", within.join(", "))
    };
    if except.is_empty() { within } else { format!("{within} except {}", except.join(", ")) }
}
