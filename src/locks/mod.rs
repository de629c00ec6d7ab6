//! The lock stage: shuts out a user whom an administrator has locked, whatever their credential.

use std::sync::Arc;

use crate::model::stored::Lock;
use crate::model::{Call, Refusal, RequestInfo, Stage, User, Validity, quoted};
use crate::store::Directory;

/// Without a store, nobody can be locked.
pub struct Locks(pub Option<Arc<Directory>>);

impl Locks {
    /// As for a request, noting that a new lock would change the answer.
    pub fn recheck(&self, user: &User, info: &RequestInfo, validity: &mut Validity) -> Result<(), Refusal> {
        self.0.iter().for_each(|directory| validity.rests_on(directory.locks().witness(&user.name)));
        self.check(user, info)
    }

    fn check(&self, user: &User, info: &RequestInfo) -> Result<(), Refusal> {
        let Some(Lock { until, reason, .. }) =
            self.0.as_ref().and_then(|directory| directory.locks().on(&user.name))
        else {
            return Ok(());
        };
        let until = until.map(|until| format!(" until {until}")).unwrap_or_default();
        let reason = if reason.is_empty() { reason } else { format!(": {reason}") };
        Err(Refusal::forbidden(info, format_args!("User {} is locked{until}{reason}", quoted(&user.name))))
    }
}

impl Stage<Call> for Locks {
    type Out = Call;

    fn skip(&self, call: Call) -> Result<Call, Call> {
        if self.0.as_ref().is_none_or(|directory| directory.locks().is_empty()) {
            Ok(call)
        } else {
            Err(call)
        }
    }

    /// Nobody may act as a locked user either.
    async fn run(&self, call: Call) -> Result<Call, Refusal> {
        self.check(&call.caller.user, &call.info)?;
        self.check(call.subject(), &call.info)?;
        Ok(call)
    }
}
