//! A recording shows whatever its shell printed, so it must not be a way round a guardrail.

use super::authorizer::Authorizer;
use super::decide::Question;
use super::guardrails::Written;
use crate::base::model::recording::Spec;
use crate::base::model::{RequestInfo, quoted};

/// A shell can show what each of these would.
const SHOWN: [(&str, &str, &str); 4] = [
    ("create", "pods", "exec"),
    ("create", "pods", "attach"),
    ("get", "pods", "log"),
    ("get", "secrets", ""),
];

impl Authorizer {
    /// Returns why a guardrail keeps the recording's content from whoever asks, if one does.
    pub fn withholds_recording(&self, question: Question<'_>, spec: &Spec) -> Option<String> {
        let cluster: &str = if spec.cluster.is_empty() { &self.locks.cluster } else { &spec.cluster };
        // A temporary group for another cluster brings its rules with it, but excepts from none here.
        let there = question.user.at(cluster);
        let users = [Some(question.user), Some(&*there), question.impersonator];
        SHOWN.into_iter().find_map(|(verb, resource, subresource)| {
            let (namespace, subresource) = (spec.namespace.clone(), subresource.to_owned());
            let info = RequestInfo { namespace, subresource, ..RequestInfo::resource(verb, "", resource) };
            let found = self.guardrails.find(&users, &info, Written::default(), cluster);
            let (rule, found) = found.iter().find_map(|it| Some((quoted(it.enforced_by()?), it)))?;
            let what = info.full_resource();
            Some(found.doubt().unwrap_or_else(|| {
                format!("the guardrail {rule} guards {what} where this shell ran, and so what it showed")
            }))
        })
    }
}
