//! The real `oc`, against a plain kube-apiserver.

use std::os::unix::fs::symlink;

use super::site::{Plan, Site, password};
use crate::support::browser::Browser;
use crate::support::*;

on_both_stores!(
    a_password_login_and_all_that_follows,
    a_user_with_no_project_signs_in_by_password_or_in_a_browser
);

/// With an empty kubeconfig.
pub struct Oc(Kubectl);

impl Oc {
    pub fn new(site: &Site) -> Self {
        let terminal = site.kubectl(&Credential::None);
        terminal.home.write("kubeconfig", "");
        Self(terminal)
    }

    fn spawn(&self, line: &str) -> Process {
        let mut oc = self.0.command_of(
            which::which("oc").expect("oc is missing; ./scripts/test installs it").to_str().unwrap(),
            line,
        );
        oc.env("PATH", &self.0.home.0);
        Process::spawn(oc)
    }

    /// Asserts the exit code, and gives all that it printed.
    #[track_caller]
    pub fn run(&self, line: &str, code: i32) -> String {
        let output = self.spawn(line).wait();
        assert_eq!(output.code, Some(code), "oc {line}: {output:?}");
        output.stdout + &output.stderr
    }

    pub fn login_line(site: &Site, flags: &str) -> String {
        format!("login {} --certificate-authority {} {flags}", site.url(), pki().cluster.file.display())
    }
}

fn a_password_login_and_all_that_follows(backend: Backend) {
    let (cluster, user) = (Cluster::shared(), unique("user"));
    let shelf = Shelf::new(&cluster, backend);
    let [first, second, hidden] = [(); 3].map(|()| cluster.namespace());
    for namespace in [&first, &second] {
        cluster.grant(&user, namespace, &[rule("get list", "", "namespaces configmaps")]);
    }
    let site = Plan::over(&cluster, &shelf, &[&user]).start();
    let oc = Oc::new(&site);
    assert!(oc.run(&Oc::login_line(&site, &format!("-u {user} -p wrong")), 1).contains("401"));
    let greeting = oc.run(&Oc::login_line(&site, &format!("-u {user} -p {}", password(&user))), 0);
    assert!(
        greeting.contains("Login successful") && greeting.contains(&first) && greeting.contains(&second),
        "{greeting}"
    );

    assert_eq!(oc.run("whoami", 0).trim(), user);
    let mut projects = [first, second.clone()];
    projects.sort();
    assert_eq!(oc.run("projects -q", 0).lines().collect::<Vec<_>>(), projects);
    assert!(oc.run(&format!("project {second}"), 0).contains(&second));
    assert!(oc.run(&format!("project {hidden}"), 1).contains("not a member"));
    oc.run("get configmaps", 0);
    assert!(oc.run("get user ~", 0).contains(&format!("staff:{user}")));
    let tokens = oc.run("get useroauthaccesstokens", 0);
    assert!(tokens.lines().count() == 2 && tokens.contains("openshift-challenging-client"), "{tokens}");

    let token = oc.run("whoami -t", 0).trim().to_owned();
    assert!(!tokens.contains(&token));
    let elsewhere = Oc::new(&site);
    assert!(
        elsewhere
            .run(&Oc::login_line(&site, &format!("--token {token}")), 0)
            .contains(&format!("as \"{user}\""))
    );
    oc.run("logout", 0);
    site.until_revoked(&token);
    elsewhere.run("whoami", 1);
    assert!(
        elsewhere.run(&Oc::login_line(&site, &format!("--token {token}")), 1).contains("invalid or expired")
    );
}

fn a_user_with_no_project_signs_in_by_password_or_in_a_browser(backend: Backend) {
    let (cluster, user, mut browser) = (Cluster::shared(), unique("user"), Browser::start());
    let shelf = Shelf::new(&cluster, backend);
    let site = Plan::over(&cluster, &shelf, &[&user]).start();
    let greeting =
        Oc::new(&site).run(&Oc::login_line(&site, &format!("-u {user} -p {}", password(&user))), 0);
    assert!(
        greeting.contains("You don't have any projects") && !greeting.contains("new-project"),
        "{greeting}"
    );

    let oc = Oc::new(&site);
    symlink(which::which("true").unwrap(), oc.0.home.join("xdg-open")).unwrap();
    let mut login = oc.spawn(&Oc::login_line(&site, "--web"));
    let url = login.wait_for("it names the page", |login| {
        login
            .stdout()
            .split_inclusive('\n')
            .find_map(|line| Some(format!("https://{}", line.split_once("https://")?.1.strip_suffix('\n')?)))
    });
    browser.open(&url);
    assert!(browser.submit(json!({"username": user, "password": "wrong"}), "Sign in").contains("is wrong"));
    assert!(browser.submit(json!({"password": password(&user)}), "Sign in").contains("success"));
    assert_eq!(login.exit().code, Some(0));
    assert_eq!(oc.run("whoami", 0).trim(), user);
}
