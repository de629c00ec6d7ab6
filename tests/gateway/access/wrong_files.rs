//! A wrong file stops the gateway at the start, and changes nothing on a reload.

use std::path::Path;

use super::abac;
use crate::support::revoking::RevokingAuthority;
use crate::support::verdicts::{assert_mentions, faults_of};
use crate::support::*;

struct Case<'a> {
    /// The configuration that names the file.
    naming: &'a dyn Fn(&Path) -> Value,
    credential: Credential,
    /// Two good versions, each with the status that it gives the credential.
    good: [(String, u16); 2],
    /// Wrong versions, each with the line and the cause that must be named.
    wrong: &'a [(String, u32, &'a str)],
}

impl Case<'_> {
    /// Gives all that the gateway said.
    fn run(self) -> String {
        let (upstream, folder) = (StandIn::start(Mode::Plain), Folder::new("files"));
        let [(first, first_status), (second, second_status)] = self.good;
        let file = folder.write("the-file", first);
        let config = patched(upstream.config(), (self.naming)(&file));
        let gateway = Gateway::start(&config);
        let status = || gateway.client(&self.credential).get("/api").status();
        assert_eq!(status(), first_status);

        let mut said = String::new();
        let complaints = || -> Vec<String> {
            gateway
                .log()
                .lines()
                .filter(|line| line.contains("last good version"))
                .map(str::to_owned)
                .collect()
        };
        for (index, (content, line, cause)) in self.wrong.iter().enumerate() {
            folder.write("the-file", content);
            let parts = [file.to_str().unwrap(), &format!("line {line}"), cause];
            let at_start = faults_of(&config);
            assert_mentions(&at_start, &parts);
            assert_mentions(&eventually("the reload fails", || complaints().get(index).cloned()), &parts);
            assert_eq!(status(), first_status);
            said += &at_start;
        }
        std::fs::remove_file(&file).unwrap();
        assert_mentions(&faults_of(&config), &[file.to_str().unwrap()]);
        until("the file is missed", || complaints().len() > self.wrong.len());
        assert_eq!((status(), gateway.admin.get("/readyz").status()), (first_status, 200));

        folder.write("the-file", second);
        until("the mended file holds", || status() == second_status);
        said + &gateway.log()
    }
}

#[test]
fn rbac_policy() {
    let good = "\
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules:
- {verbs: [get], nonResourceURLs: [/api]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: User, name: alice}]
";
    let case = Case {
        naming: &|file| json!({"authorization": {"policyFiles": [file]}}),
        credential: staff_certificate(),
        good: [(good.to_owned(), 200), (good.replace("alice", "bob"), 403)],
        wrong: &[
            (good.replace("verbs", "verb"), 5, "verb"),
            (good.replace("subjects", "subject"), 11, "subject"),
            (good.replace("kind: ClusterRoleBinding", "kind: Binding"), 7, "Binding"),
        ],
    };
    case.run();
}

#[test]
fn abac_policy() {
    let line =
        |user: &str| abac::policy(&[json!({"user": user, "nonResourcePath": "/api", "readonly": true})]);
    let after_a_good_line = |text: &str| format!("{}\n{text}", line("bob"));
    let case = Case {
        naming: &|file| json!({"authorization": {"modes": ["ABAC"], "policyFiles": null, "abac": {"policyFile": file}}}),
        credential: staff_certificate(),
        good: [(line("alice"), 200), (line("bob"), 403)],
        wrong: &[
            (after_a_good_line(&line("carol").replace("readonly", "readOnly")), 3, "readOnly"),
            (after_a_good_line("{\n}"), 3, "one whole JSON Policy"),
            (after_a_good_line(&line("")), 3, "no user and no group"),
        ],
    };
    case.run();
}

#[test]
fn token_file() {
    let case = Case {
        naming: &|file| json!({"authentication": {"staticTokens": {"file": file}}}),
        credential: Credential::Token("first-secret".to_owned()),
        good: [("first-secret,alice,1,staff\n".to_owned(), 200), ("other-secret,bob,2\n".to_owned(), 401)],
        wrong: &[
            ("other-secret,bob,2\nthird-secret;carol;3\n".to_owned(), 2, "separated by commas"),
            ("other-secret,bob,2\n\nother-secret,carol,3\n".to_owned(), 3, "already on line 1"),
            (",carol,3\n".to_owned(), 1, "the token is empty"),
        ],
    };
    assert!(!case.run().contains("-secret"), "a token was quoted");
}

#[test]
fn revocation_list() {
    let [ca, stranger] = [(); 2].map(|()| RevokingAuthority::generate());
    let list = |ca: &RevokingAuthority, serials: &[u64]| pem("X509 CRL", &ca.list(serials, 86400));
    let case = Case {
        naming: &|file| json!({"authentication": {"x509": {"clientCAFile": ca.file, "crlFiles": [file]}}}),
        credential: Credential::Certificate(ca.issue(7)),
        good: [(list(&ca, &[7]), 401), (list(&ca, &[]), 200)],
        wrong: &[
            (format!("# weekly\n{}", list(&stranger, &[])), 2, "not signed by a CA in"),
            (format!("\n\n{}", pem("X509 CRL", &ca.list(&[], 86400)[..60])), 3, "damaged"),
        ],
    };
    case.run();
}

#[test]
fn deny_list() {
    let leaf = pki().clients.issue(Subject::user("alice", &["staff"]));
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &leaf.chain[0]);
    let fingerprint: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    let case = Case {
        naming: &|file| json!({"authentication": {"x509": {"denyListFile": file}}}),
        credential: Credential::Certificate(leaf),
        good: [(fingerprint.clone(), 401), ("# nobody\n".to_owned(), 200)],
        wrong: &[(format!("# lost\n{}\n", &fingerprint[..40]), 2, "expected a SHA-256 fingerprint")],
    };
    case.run();
}
