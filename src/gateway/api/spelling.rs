//! A mistyped user in a group or a lock is a valid name, so the write succeeds with a warning.

use std::sync::Arc;

use super::resource::ResourceRequest;
use crate::base::model::{User, names, quoted};
use crate::identity::store::{Backend, Kind};
use crate::policy::Authorizer;

/// Each name costs a read of the store, and an unknown one a read for each prefix.
const MAX_CHECKED: usize = 20;

#[derive(Clone)]
pub struct KnownUsers {
    pub store: Backend,
    pub authorizer: Arc<Authorizer>,
    /// The providers put these before their people's names.
    pub prefixes: Vec<String>,
}

impl KnownUsers {
    /// Warns of each user who is not stored, if someone has the name with a prefix or no binding names it.
    pub async fn check(&self, request: &ResourceRequest, users: Vec<&str>) {
        let shown = |name: &str| quoted(&format!("{name:.100}"));
        for name in users.into_iter().take(MAX_CHECKED) {
            // Nodes and service accounts never sign in.
            let is_of_cluster = names::is_reserved(name) && !names::is_robot(name);
            if is_of_cluster || !matches!(self.store.get_value(Kind::User, name).await, Ok(None)) {
                continue;
            }
            let unknown = format!("no user {} has signed in", shown(name));
            if let Some(meant) = self.prefixed(name).await {
                request.warn(format!("{unknown}; did you mean {}?", shown(&meant)));
            } else if !self.authorizer.gives_access(&User { name: name.to_owned(), ..User::default() }) {
                request.warn(format!("{unknown}, and no binding names one; check the spelling"));
            }
        }
    }

    async fn prefixed(&self, name: &str) -> Option<String> {
        for whole in self.prefixes.iter().map(|prefix| format!("{prefix}{name}")) {
            if matches!(self.store.get_value(Kind::User, &whole).await, Ok(Some(_))) {
                return Some(whole);
            }
        }
        None
    }
}
