//! The authorize stage: scopes, then `system:masters`, then the configured modes.

mod chain;
pub mod rbac;
mod review;
pub mod scopes;

use std::sync::Arc;

pub use chain::Chain;

use crate::model::{Admissible, Body, Call, Refusal, RequestInfo, Stage};

/// A call that has been allowed. Forwarding needs one, and only [`Authorize`] can make one.
pub struct Authorized(Call);

impl Authorized {
    pub fn into_call(self) -> Call {
        self.0
    }
}

impl Admissible for Authorized {
    fn call(&self) -> &Call {
        &self.0
    }

    fn body_mut(&mut self) -> &mut Body {
        self.0.exchange.http.body_mut()
    }
}

pub struct Authorize(pub Arc<Chain>);

impl Stage<Call> for Authorize {
    type Out = Authorized;

    async fn run(&self, call: Call) -> Result<Authorized, Refusal> {
        let reason = self.0.check(call.subject(), &call.info).await?;
        if let Some(create) = call.exchange.upgrade.as_ref().and_then(|_| create_permission(&call.info)) {
            self.0.check(call.subject(), &create).await?;
        }
        let _ = call.exchange.record.allowed_because.set(reason);
        Ok(Authorized(call))
    }
}

/// A websocket opens with GET, so the right to read would otherwise be enough for a shell.
pub fn create_permission(info: &RequestInfo) -> Option<RequestInfo> {
    let opens_tunnel =
        info.is_for("", "pods") && matches!(&*info.subresource, "exec" | "attach" | "portforward");
    (opens_tunnel && info.verb != "create").then(|| RequestInfo { verb: "create".into(), ..info.clone() })
}
