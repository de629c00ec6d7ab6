//! What policies and requests are both made of. The lists are short, so that the two often meet.

pub const USERS: &[&str] = &[
    "ann",
    "Ann",
    "bob",
    "zoë <z&z@example.com>",
    "say \"hi\"\\",
    "devs",
    "system:anonymous",
    "system:serviceaccount:a:robot",
    "system:serviceaccount:b:robot",
    "system:serviceaccount::robot",
];
pub const GROUPS: &[&str] = &["devs", "ops", "ann", "*", "équipe", "system:serviceaccounts:a"];
pub const ACCOUNT: &str = "robot";
pub const NAMESPACES: &[&str] = &["a", "b", "status"];

pub const API_GROUPS: &[&str] = &["apps", "toys.example"];
/// None is served, so whatever is allowed finds nothing to change or to watch.
pub const VERSIONS: &[&str] = &["v9", "v8beta1"];
pub const RESOURCES: &[&str] = &["pods", "widgets", "namespaces"];
pub const SUBRESOURCES: &[&str] = &["log", "status", "finalize", "proxy", "exec"];
pub const NAMES: &[&str] = &["p", "q", "a"];

/// Each may stand in any place of a path.
pub const ODD: &[&str] = &[
    "",
    "",
    ".",
    "..",
    "*",
    "~",
    "watch",
    "proxy",
    "namespaces",
    "status",
    "finalize",
    "projects",
    "api",
    "apis",
    "Pods",
    "pods/log",
    "<b>&",
    "a b",
    "a+b",
    "a;b",
    "a,b=c",
    "50%",
    "%2F",
    "?#",
    "\"'\\",
    "é",
    "日本",
    "🦀",
    "\0\t\n\x7f",
    "\u{a0}\u{ad}\u{2028}",
    "\u{e000}\u{fffd}\u{10ffff}",
];

/// Those that are served only read.
pub const PATHS: &[&str] = &[
    "/",
    "/version",
    "/livez/ping",
    "/api",
    "/api/v9",
    "/apis/apps/v9",
    "/toys",
    "/toys/a",
    "/toys/a/b",
    "/toysa",
];
