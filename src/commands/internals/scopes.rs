//! An OAuth scope must be read exactly as it is written.

use crate::base::model::scopes::{Scope, are_limited};

const NAMED: [(&str, Scope<'static>); 5] = [
    ("user:full", Scope::Full),
    ("user:info", Scope::Info),
    ("user:check-access", Scope::CheckAccess),
    ("user:list-scoped-projects", Scope::ListScopedProjects),
    ("user:list-projects", Scope::ListProjects),
];

/// The input is scopes, separated by spaces.
pub fn scopes(input: &[u8]) {
    let scopes: Vec<String> = String::from_utf8_lossy(input).split(' ').map(str::to_owned).collect();
    for text in &scopes {
        match Scope::parse(text) {
            Some(Scope::Role { name, namespace, escalating }) => {
                assert_eq!(*text, format!("role:{name}:{namespace}{}", if escalating { ":!" } else { "" }));
                assert!(!name.is_empty() && !namespace.is_empty() && !namespace.contains(':'));
                assert_eq!(escalating, text.ends_with(":!"));
            }
            Some(Scope::AgentRead { namespace }) => {
                assert_eq!(*text, format!("agent:read:{namespace}"));
                assert!(!namespace.is_empty());
            }
            parsed => {
                assert_eq!(parsed, NAMED.iter().find(|(name, _)| name == text).map(|(_, scope)| *scope));
                assert!(!names_a_role(text), "a role scope was refused");
            }
        }
    }
    // A scope that nobody understands must limit, and never be the same as having none.
    assert_eq!(are_limited(&scopes), scopes.iter().all(|scope| scope != "user:full"));
}

fn names_a_role(text: &str) -> bool {
    let mut parts: Vec<&str> = text.split(':').collect();
    parts.pop_if(|last| *last == "!");
    matches!(&parts[..], ["role", name @ .., namespace] if !name.join(":").is_empty() && !namespace.is_empty())
}
