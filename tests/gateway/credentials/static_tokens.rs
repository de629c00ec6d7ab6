//! Kubernetes' static token file.

use crate::support::*;

#[test]
fn the_file_gives_users_and_is_followed_live() {
    let (upstream, folder) = (StandIn::start(Mode::Plain), Folder::new("tokens"));
    let file =
        folder.write("tokens.csv", "first-secret,alice,1001,\"staff,ops\"\r\nsecond-secret,bob,1002\r\n");
    let gateway = upstream.gateway(json!({"authentication": {"staticTokens": {"file": file}}}));
    let [alice, bob, carol] =
        ["first-secret", "second-secret", "third-secret"].map(|token| gateway.bearer(token));
    alice.get("/api").send().ok();
    let seen = upstream.only();
    assert_eq!([seen.identity("user"), seen.identity("uid")], [["alice"], ["1001"]]);
    assert_eq!(seen.identity("group"), ["staff", "ops", "system:authenticated"]);
    assert!(bob.get("/api").send().refused(403).contains("\"bob\""));
    for wrong in [&carol, &gateway.bearer("first-secre"), &gateway.bearer("FIRST-SECRET")] {
        wrong.get("/public").send().refused(401);
    }

    folder.write("tokens.csv", "second-secret,bob,1002,staff\nthird-secret,carol,1003,staff\n");
    until("the new version holds", || {
        [&alice, &bob, &carol].map(|user| user.get("/api").status()) == [401, 200, 200]
    });
    assert!(!gateway.log().contains("-secret") && !upstream.has_received("-secret"));
}
