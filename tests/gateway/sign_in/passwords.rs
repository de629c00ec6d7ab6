//! The htpasswd provider, and what holds for every provider: limits, names and claims.

use super::site::{Plan, htpasswd, password};
use super::visitor::{parameter, post_form};
use crate::support::*;

/// In the forms that `htpasswd -m` and `-s` write.
const WEAK: [&str; 2] = ["$apr1$8vhV2y3S$abcdefghijklmnopqrstuv", "{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="];

#[test]
fn the_file_works_as_people_save_it_and_a_removed_user_loses_their_tokens() {
    let upstream = StandIn::start(Mode::Plain);
    let plan = Plan::before(&upstream, &[]).with(json!({"oauth": {"recheckInterval": "1s"}}));
    // Apache writes 2y where the library writes 2b.
    let lines = htpasswd(&["ann", "bob"]).replace("$2b$", "$2y$").replace('\n', " \r\n\r\n");
    std::fs::write(&plan.users_file, format!("\u{feff}# the staff\r\n{lines}")).unwrap();
    let site = plan.start();
    let [ann, bob] = ["ann", "bob"].map(|user| site.sign_in(user));
    let refusals = [
        ("ann", "wrong"),
        ("ann", ""),
        ("nobody", "wrong"),
        ("nobody", &password("ann")),
        ("nobody", &password("bob")),
    ];
    for reply in refusals.map(|(user, password)| site.try_password("", user, password)) {
        assert_eq!((reply.status, reply.text()), (401, "The user name or the password is wrong.".to_owned()));
    }
    let unredeemed = site.try_password("", "bob", &password("bob"));

    std::fs::write(&site.plan.users_file, htpasswd(&["ann", "carol"])).unwrap();
    site.until_revoked(&bob);
    let form = [
        ("grant_type", "authorization_code"),
        ("client_id", "openshift-challenging-client"),
        ("code", &parameter(&unredeemed, "code")),
    ];
    assert_eq!(post_form(&site.anonymous(), "/oauth/token", &form).status(), 400);
    site.sign_in("carol");
    assert!(!site.user_of(&ann).is_null());

    std::fs::write(&site.plan.users_file, htpasswd(&["bob"])).unwrap();
    site.until_revoked(&ann);
    assert!(!site.user_of(&site.sign_in("bob")).is_null());
}

#[test]
fn a_weak_or_damaged_line_is_skipped_named_and_never_quoted() {
    let upstream = StandIn::start(Mode::Plain);
    let plan = Plan::before(&upstream, &[]).with(json!({"oauth": {"recheckInterval": "1s"}}));
    let cheap = bcrypt::hash("x", 4).unwrap();
    let lines = format!(
        "# users\na:{}\nb:{}\nc:hunter2\nd:{cheap}\ne:$2y$05$cut\nno-colon\n{}",
        WEAK[0],
        WEAK[1],
        htpasswd(&["f", "f", "g", "h"])
    );
    let latin_1 = [&b"zo\xeb"[..], htpasswd(&[""]).as_bytes()].concat();
    std::fs::write(&plan.users_file, [lines.as_bytes(), &latin_1].concat()).unwrap();
    let output = Process::spawn(propylon("check", &write_config(&plan.config))).wait();
    assert_eq!(output.code, Some(0));
    let expected = [
        "2: the hash is MD5",
        "3: the hash is SHA-1",
        "4: the hash is crypt or plain",
        "5: the hash is bcrypt of cost 4",
        "6: the hash is damaged",
        "7: expected",
        "9: the user is already on line 8",
        "12: the name is not UTF-8",
    ];
    for problem in expected {
        assert!(output.stderr.contains(&format!("line {problem}")), "{}", output.stderr);
    }
    assert!(!output.stderr.contains("hunter2"));

    let site = plan.start();
    let [f, g, h] = ["f", "g", "h"].map(|user| site.sign_in(user));
    assert_eq!(
        [("b", "secret"), ("c", "hunter2"), ("d", "x")]
            .map(|(user, password)| site.try_password("", user, password).status),
        [401; 3]
    );
    // One user is removed, and another gets a weak hash above their old one.
    std::fs::write(&site.plan.users_file, format!("g:{}\r{}", WEAK[0], htpasswd(&["g", "h"]))).unwrap();
    site.until_revoked(&f);
    site.until_revoked(&g);
    assert!(!site.user_of(&h).is_null());
    let warning = "htpasswd: line 1: the hash is MD5, which is weak; make it again with `htpasswd -B -C 10`";
    assert!(site.log().contains(warning) && !site.log().contains("hunter2"));
}

#[test]
fn failures_are_limited_for_each_user_and_each_address_and_successes_are_not() {
    let upstream = StandIn::start(Mode::Plain);
    let limits =
        json!({"perUser": {"perSecond": 0.001, "burst": 3}, "perAddress": {"perSecond": 0.001, "burst": 8}});
    let site =
        Plan::before(&upstream, &["ann", "bob"]).with(json!({"oauth": {"passwordLimits": limits}})).start();
    (0..10).for_each(|_| drop(site.sign_in("ann")));
    assert_eq!(["ann", "ANN", "a nn"].map(|user| site.try_password("", user, "guess").status), [401; 3]);
    let throttled = site.try_password("", "ann", &password("ann"));
    assert!(throttled.status == 429 && throttled.header("retry-after").is_some(), "{throttled:?}");
    site.sign_in("bob");

    let statuses =
        [0, 1, 2, 3, 4, 5].map(|number| site.try_password("", &format!("user{number}"), "guess").status);
    assert_eq!(statuses, [401, 401, 401, 401, 401, 429]);
    assert_eq!(site.try_password("", "bob", &password("bob")).status, 429);
    assert_eq!(site.metric("propylon_sign_ins_total", &[("result", "failure")]), 8.0);
}

#[test]
fn a_stranger_elsewhere_cannot_use_up_a_users_allowance_nor_a_user_fill_the_store() {
    let upstream = StandIn::start(Mode::Plain);
    let limits = json!({"passwordLimits": {"perUser": {"perSecond": 0.001, "burst": 2}}});
    let site = Plan::before(&upstream, &["ann"])
        .with(json!({"oauth": limits, "serving": {"trustedProxies": ["127.0.0.1"]}}))
        .start();
    let from = |address, password: &str| {
        site.password_request("", "ann", password).header("x-forwarded-for", address).status()
    };
    assert_eq!(from("192.0.2.1", &password("ann")), 302);
    assert_eq!(
        ["192.0.2.2", "192.0.2.3", "192.0.2.4"].map(|address| from(address, "guess")),
        [401, 401, 429]
    );
    let allowed = (0..300).take_while(|_| from("192.0.2.1", &password("ann")) == 302).count();
    assert!((199..300).contains(&allowed), "{allowed}");
}

#[test]
fn a_name_is_one_identitys_and_never_reserved_or_locked() {
    let upstream = StandIn::start(Mode::Plain);
    let plan = Plan::before(&upstream, &["ann", "a/b", "~", "locked", "prepared", "reserved"]);
    let provider =
        |name, prefix| json!({"name": name, "usernamePrefix": prefix, "htpasswd": {"file": plan.users_file}});
    let providers = json!([provider("staff", ""), provider("guests", ""), provider("partners", "partner-")]);
    let site = plan.with(json!({"oauth": {"identityProviders": providers}})).start();
    let attempt =
        |provider: &str, user| site.try_password(&format!("&idp={provider}"), user, &password(user));
    let refusal = |provider, user| parameter(&attempt(provider, user), "error_description");

    let anns = site.token_from(&attempt("staff", "ann"));
    assert!(refusal("guests", "ann").contains("belongs to another identity"));
    assert_eq!(
        site.user_of(&site.token_from(&attempt("partners", "ann")))["metadata"]["name"],
        "partner-ann"
    );
    assert!(
        ["a/b", "~"].iter().all(|user| refusal("staff", user).contains("cannot sign in under this name"))
    );

    let root = site.root();
    root.propylon("user create prepared", 0);
    root.propylon("user create reserved --identity guests:reserved", 0);
    site.token_from(&attempt("partners", "locked"));
    let locked = root.spawn_propylon("user lock locked").wait();
    assert!(
        locked.code == Some(0) && locked.stderr.contains("did you mean \"partner-locked\"?"),
        "{locked:?}"
    );
    assert_eq!(site.user_of(&site.sign_in("prepared"))["identities"], json!(["staff:prepared"]));
    assert!(refusal("staff", "reserved").contains("belongs to another identity"));
    site.token_from(&attempt("guests", "reserved"));
    let set_identities = |identities: Value| {
        let root = site.client(&Credential::user("root", &["system:masters"]));
        root.patch("/apis/user.openshift.io/v1/users/ann", &json!({"identities": identities})).send().ok();
    };
    set_identities(json!([]));
    assert!(refusal("guests", "ann").contains("belongs to another identity"));
    assert!(!site.user_of(&anns).is_null());
    set_identities(json!(["guests:ann"]));
    site.until_revoked(&anns);
    site.token_from(&attempt("guests", "ann"));
    assert!(refusal("staff", "ann").contains("belongs to another identity"));
    until("the lock has arrived", || {
        attempt("staff", "locked").header("location").unwrap().contains("is+locked")
    });
}
