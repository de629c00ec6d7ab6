//! The robots' tokens that a user minted outlive that user's access, so `user lock` and `delete` look for
//! them.

use clap::Args;
use http::{Method, StatusCode};
use serde_json::Value;

use super::Failure;
use super::remote::{Remote, path_of, printable, selecting};
use crate::base::model::stored::{ACCESS_TOKENS, OAUTH_GROUP};

#[derive(Args, Clone, Copy)]
pub struct RobotTokens {
    /// Also revoke the robots' tokens that they minted, which are otherwise only reported
    #[arg(long = "revoke-robot-tokens")]
    pub revoke: bool,
}

impl RobotTokens {
    /// Revokes the tokens that `creator` minted or reports them on standard error, and returns their number.
    pub async fn revoke_or_report(self, remote: &Remote, creator: &str) -> Result<usize, Failure> {
        let target = selecting(&path_of(OAUTH_GROUP, ACCESS_TOKENS, None), &[("creator", creator)]);
        let answer = remote.fetch(&target, "application/json").await?;
        match answer.status {
            StatusCode::OK => {}
            // Without sign-in there are no robots: nothing serves tokens, or OpenShift does and lacks the field.
            StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST if !self.revoke => return Ok(0),
            _ => {
                let why = answer.message();
                return Err(format!("the robots' tokens that they minted cannot be listed: {why}").into());
            }
        }
        let tokens = answer.body["items"].as_array().map_or(&[][..], Vec::as_slice);
        if self.revoke && tokens.is_empty() {
            eprintln!("No robot has a token that they minted.");
        } else if !self.revoke && !tokens.is_empty() {
            eprintln!(
                "warning: they minted robots' tokens that still work. Add --revoke-robot-tokens to end them:"
            );
        }
        for token in tokens {
            let text = |pointer| token.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
            let described = printable(&format!("{} of {}", text("/metadata/name"), text("/userName")));
            if self.revoke {
                revoke(remote, text("/metadata/name")).await?;
                eprintln!("Revoked {described}.");
            } else {
                eprintln!("  {described}");
            }
        }
        Ok(tokens.len())
    }
}

async fn revoke(remote: &Remote, name: &str) -> Result<(), Failure> {
    let answer = remote.send(Method::DELETE, &path_of(OAUTH_GROUP, ACCESS_TOKENS, Some(name)), None).await?;
    // It may have expired since it was listed.
    if answer.status == StatusCode::NOT_FOUND { Ok(()) } else { answer.success().map(drop) }
}
