//! OpenShift's `oauthaccesstokens` are all the stored tokens, and `useroauthaccesstokens` the caller's own.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::resource::Cell::{Age, Text};
use super::resource::{Column, Description, Resource, ResourceRequest};
use crate::base::model::stored::{AccessToken, OAUTH_GROUP};
use crate::base::model::{Refusal, Witness};
use crate::identity::oauth;
use crate::identity::store::{Kind, codec};
use crate::policy::request_info::selector::required_value;
use crate::policy::{Authorizer, Question};

/// Every user may list, and a list may have to read every token.
const CONCURRENT_LISTS: usize = 2;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);

const COLUMNS: &[Column] = &[
    Column("User Name", Text("/userName")),
    Column("Client Name", Text("/clientName")),
    Column("Created", Age("/metadata/creationTimestamp")),
    Column("Expires", Age("/metadata/annotations/access.propylon.internal~1expires")),
    Column("Last Used", Age("/metadata/annotations/access.propylon.internal~1last-used")),
    Column("Scopes", Text("/scopes")),
    Column("Description", Text("/metadata/annotations/access.propylon.internal~1description")),
    Column("Creator", Text("/creator")),
    Column("Clusters", Text("/metadata/annotations/access.propylon.internal~1clusters")),
    Column("Agent", Text("/metadata/annotations/access.propylon.internal~1agent")),
];

static ALL: Description = Description {
    group: OAUTH_GROUP,
    plural: "oauthaccesstokens",
    kind: "OAuthAccessToken",
    verbs: &["get", "list", "watch", "delete"],
    columns: COLUMNS,
    fields: &["userName", "userUID", "clientName", "creator"],
};
static OWN: Description =
    Description { plural: "useroauthaccesstokens", kind: "UserOAuthAccessToken", ..ALL };

struct StoredTokens {
    is_own: bool,
    server: Arc<oauth::OAuthServer>,
    authorizer: Arc<Authorizer>,
    lists: Semaphore,
}

pub fn resources(server: &Arc<oauth::OAuthServer>, authorizer: &Arc<Authorizer>) -> [Arc<dyn Resource>; 2] {
    [false, true].map(|is_own| {
        Arc::new(StoredTokens {
            is_own,
            server: server.clone(),
            authorizer: authorizer.clone(),
            lists: Semaphore::new(CONCURRENT_LISTS),
        }) as _
    })
}

impl StoredTokens {
    /// Reads the named token. Among one's own tokens, another user's counts as absent.
    async fn find(&self, request: &ResourceRequest) -> Result<Option<AccessToken>, Refusal> {
        let token = self.server.tokens.get(&request.info.name).await?;
        Ok(token.filter(|token| !self.is_own || token.user_name == request.subject.name))
    }

    fn object(&self, token: &AccessToken) -> Value {
        let expires = token.expiry().and_then(|second| Timestamp::from_second(second).ok());
        let mut object = codec::token_object(token).unwrap_or_default();
        let own = json!({
            "kind": self.description().kind,
            "metadata": {"annotations": {"access.propylon.internal/expires": expires}},
            "creator": Some(&token.creator).filter(|creator| !creator.is_empty()),
        });
        json_patch::merge(&mut object, &own);
        object
    }
}

#[async_trait]
impl Resource for StoredTokens {
    fn description(&self) -> &'static Description {
        if self.is_own { &OWN } else { &ALL }
    }

    fn witnesses(&self) -> Vec<Witness> {
        self.server.accounts.directory().witness_all(Kind::AccessToken).into_iter().collect()
    }

    async fn list(&self, request: &ResourceRequest) -> Result<Vec<Value>, Refusal> {
        let permit = tokio::time::timeout(QUEUE_TIMEOUT, self.lists.acquire()).await;
        let _permit = permit.map_err(|_| {
            Refusal::too_many_requests("too many lists of tokens are waiting", Duration::ZERO)
        })?;
        let [user, creator] = ["userName", "creator"]
            .map(|field| required_value(&request.info.field_selector, field).filter(|name| !name.is_empty()));
        let user = if self.is_own { Some(request.subject.name.as_str()) } else { user.as_deref() };
        let live = self.server.tokens.live(user, creator.as_deref()).await?;
        Ok(live.iter().map(|token| self.object(token)).collect())
    }

    async fn get(&self, request: &ResourceRequest) -> Result<Value, Refusal> {
        let token = self.find(request).await?;
        Ok(self.object(&token.ok_or_else(|| self.description().not_found(&request.info.name))?))
    }

    async fn delete(&self, request: &ResourceRequest) -> Result<(), Refusal> {
        let token = self.find(request).await?;
        // The built-in policy lets anyone this far, for `oc logout`.
        if !self.is_own && token.as_ref().is_none_or(|token| token.user_name != request.subject.name) {
            let question = Question { needs_grant: true, ..request.question(&request.info) };
            self.authorizer.require(question).await?;
        }
        let token = token.ok_or_else(|| self.description().not_found(&request.info.name))?;
        if token.agent.is_empty() && token.user_name != request.subject.name {
            let others = self.server.tokens.live(Some(&token.user_name), None).await.unwrap_or_default();
            for agent in others.iter().filter(|it| !it.agent.is_empty() && it.parent.is_empty()) {
                request
                    .warn(format!("the token {} of their agent {} goes on working", agent.name, agent.agent));
            }
        }
        if !request.is_dry_run {
            self.server.tokens.revoke(&token.name).await?;
            request.note_change(&json!({"revoked": {"user": token.user_name, "scopes": token.scopes}}));
        }
        Ok(())
    }
}
