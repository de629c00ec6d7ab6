//! Keeps `system:` names from sources that the cluster does not control.

use crate::config::Faults;
use crate::model::names::RESERVED_PREFIX;

#[derive(Clone, Default)]
pub struct ReservedNames {
    allowed: Vec<String>,
}

impl ReservedNames {
    pub fn new(allowed: &[String], faults: &mut Faults) -> Self {
        for (index, name) in allowed.iter().enumerate() {
            if !name.starts_with(RESERVED_PREFIX) || name.contains('*') {
                faults.add(
                    format!("authentication.allowedSystemNames[{index}]"),
                    "must be one exact name that starts with system:",
                );
            }
        }
        Self { allowed: allowed.to_vec() }
    }

    pub fn check(&self, name: &str) -> Result<(), String> {
        if name.starts_with(RESERVED_PREFIX) && !self.allowed.iter().any(|allowed| allowed == name) {
            return Err(format!("{name:?} is reserved, and not in authentication.allowedSystemNames"));
        }
        Ok(())
    }

    /// Drops reserved groups. The user keeps the rest, so that whoever can name a group cannot
    /// lock its members out.
    pub fn filter(&self, mut groups: Vec<String>) -> Vec<String> {
        groups.retain(|group| {
            self.check(group).inspect_err(|why| tracing::warn!("dropped a group: {why}")).is_ok()
        });
        groups
    }
}
