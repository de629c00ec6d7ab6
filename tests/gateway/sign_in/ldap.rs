//! Sign-in against a real slapd.

use super::site::{Plan, Site};
use super::visitor::parameter;
use crate::support::slapd::{BASE, MANAGER, MANAGER_PASSWORD, Slapd};
use crate::support::*;

fn site(upstream: &StandIn, url: &str, patch: Value) -> Site {
    let ldap = json!({
        "url": url,
        "caFile": pki().cluster.file,
        "bindDN": MANAGER,
        "bindPasswordFile": Folder::new("ldap").write("password", format!("{MANAGER_PASSWORD}\n")),
        "users": {"baseDN": BASE, "filter": "(objectClass=person)"},
        "groups": {"baseDN": BASE},
    });
    let oauth = json!({"identityProviders": [{"name": "directory", "ldap": patched(ldap, patch)}], "recheckInterval": "1s"});
    Plan::before(upstream, &[]).with(json!({"oauth": oauth})).start()
}

#[test]
#[ignore = "needs slapd"]
fn search_and_bind_work_over_either_kind_of_tls_and_nothing_else_gets_in() {
    let (upstream, slapd) = (StandIn::start(Mode::Plain), Slapd::start());
    let (ann, odd) = (slapd.person("ann", "anns"), slapd.person("o(d*d", "odds"));
    slapd.group("dev", &[&ann, &odd]);
    slapd.group("org/platform", &[&ann]);
    slapd.group("system:masters", &[&ann]);
    for url in slapd.urls() {
        let site = site(&upstream, &url, json!({}));
        let token = site.token_from(&site.try_password("", "ANN", "anns"));
        let user = site.user_of(&token);
        assert_eq!((&user["metadata"]["name"], &user["fullName"]), (&json!("ann"), &json!("Some One")));
        until("her groups have arrived", || site.groups_of(&token) == ["dev", "org/platform"]);
        let token = site.token_from(&site.try_password("", "o(d*d", "odds"));
        until("the groups have arrived", || site.groups_of(&token) == ["dev"]);
        for (user, password) in [
            ("ann", ""),
            ("ann", "odds"),
            ("a*", "anns"),
            ("ann)(uid=*", "anns"),
            ("ann ", "anns"),
            ("nobody", "x"),
        ] {
            assert_eq!(site.try_password("", user, password).status, 401, "{user}:{password}");
        }
    }
    let distrustful = site(&upstream, &slapd.urls()[1], json!({"caFile": pki().clients.file}));
    assert_eq!(distrustful.try_password("", "ann", "anns").status, 503);
    assert!(distrustful.log().contains("certificate"), "{}", distrustful.log());
}

#[test]
#[ignore = "needs slapd"]
fn a_change_in_the_directory_reaches_those_who_are_signed_in_and_an_outage_does_not() {
    let (upstream, mut slapd) = (StandIn::start(Mode::Plain), Slapd::start());
    let [ann, bob] = ["ann", "bob"].map(|user| slapd.person(user, "secret"));
    let dev = slapd.group("dev", &[&ann, &bob]);
    let site = site(&upstream, &slapd.urls()[0], json!({"users": {"idAttribute": "entryUUID"}}));
    let [anns, bobs] = ["ann", "bob"].map(|user| site.token_from(&site.try_password("", user, "secret")));
    site.root().propylon("group create by-hand ann", 0);
    until("her groups have arrived", || site.groups_of(&anns) == ["by-hand", "dev"]);

    slapd.delete(&dev);
    slapd.group("ops", &[&ann]);
    until("her groups have changed", || site.groups_of(&anns) == ["by-hand", "ops"]);
    slapd.disable(&bob);
    site.until_revoked(&bobs);
    assert_eq!(site.try_password("", "bob", "secret").status, 401);
    slapd.delete(&bob);
    slapd.person("bob", "a newcomer's");
    assert!(
        parameter(&site.try_password("", "bob", "a newcomer's"), "error_description")
            .contains("another identity")
    );

    slapd.process.kill();
    until("two checks have failed", || site.log().matches("the directory cannot be used").count() >= 2);
    assert_eq!(site.groups_of(&anns), ["by-hand", "ops"]);
    assert_eq!(site.try_password("", "ann", "secret").status, 503);
}
