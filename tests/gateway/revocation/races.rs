//! Revocations that come at the worst moment, or while something cannot be asked.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::{last_words, watch};
use crate::support::json_server::{Health, JsonServer};
use crate::support::reviewer::Reviewer;
use crate::support::*;

fn webhook_config(webhook: &JsonServer, settings: Value) -> Value {
    let kubeconfig = Folder::new("webhook")
        .write("kubeconfig", webhook.endpoint.kubeconfig(&Credential::None).to_string());
    let webhook = patched(json!({"kubeconfig": kubeconfig}), settings);
    json!({"authorization": {"modes": ["Webhook", "RBAC"], "webhook": webhook}})
}

fn assert_open(feed: &Feed, watch: &mut Pieces) {
    feed.send("{}\n");
    watch.expect("{}\n");
}

#[test]
fn a_revocation_between_authentication_and_registration_is_not_missed() {
    let (upstream, folder) = (StandIn::start(Mode::Plain), Folder::new("tokens"));
    let webhook = JsonServer::start(|_| json!({"status": {"allowed": true}}));
    let tokens =
        json!({"authentication": {"staticTokens": {"file": folder.write("tokens.csv", "secret,alice,1\n")}}});
    let gateway = upstream.gateway(patched(webhook_config(&webhook, json!({"timeout": "45s"})), tokens));

    webhook.set_health(Health::Waiting);
    let pending = gateway.bearer("secret").get("/api/v1/held?watch=1").start();
    until("the request is being authorized", || !webhook.calls("").is_empty());
    folder.write("tokens.csv", "other,bob,2\n");
    until("the token is revoked", || gateway.metric("propylon_reloads_total", &[]) == 1.0);
    gateway.bearer("secret").get("/api").send().refused(401);
    webhook.set_health(Health::Up);
    assert!(pending.reply().refused(401).contains("revoked"));
}

#[test]
fn a_webhook_is_asked_again_and_its_outage_ends_nothing_before_the_staleness_limit() {
    let (upstream, is_frozen) = (StandIn::start(Mode::Plain), Arc::new(AtomicBool::new(false)));
    let frozen = is_frozen.clone();
    let webhook = JsonServer::start(move |_| json!({"status": {"denied": frozen.load(Ordering::SeqCst)}}));
    let config = webhook_config(&webhook, json!({"authorizedTTL": "1s"}));
    let [patient, impatient] = ["10m", "1s"]
        .map(|limit| upstream.gateway(patched(config.clone(), json!({"upstream": {"maxStaleness": limit}}))));
    let (feed, mut kept) = upstream.watch(&patient.client(&staff_certificate()));
    let (_feed, ended) = upstream.watch(&impatient.client(&staff_certificate()));

    webhook.set_health(Health::Failing);
    last_words(ended, 429);
    patient.client(&staff_certificate()).get("/api").send().refused(503);
    assert_open(&feed, &mut kept);

    is_frozen.store(true, Ordering::SeqCst);
    webhook.set_health(Health::Up);
    last_words(kept, 403);
}

#[test]
fn a_lock_does_not_wait_for_a_webhook_that_hangs() {
    let (upstream, webhook) =
        (StandIn::start(Mode::Plain), JsonServer::start(|_| json!({"status": {"allowed": true}})));
    let slow = webhook_config(&webhook, json!({"timeout": "10m", "authorizedTTL": "1s"}));
    let gateway = upstream.gateway(patched(slow, json!({"store": {"embedded": {}}})));
    let (_feed, open) = upstream.watch(&gateway.client(&staff_certificate()));
    webhook.set_health(Health::Hanging);
    let asked = webhook.calls("").len();
    until("it is being asked again", || webhook.calls("").len() > asked);
    gateway.kubectl(&Credential::user("root", &["system:masters"])).propylon("user lock alice", 0);
    assert!(last_words(open, 403).contains("is locked"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_webhook_of_the_api_servers_that_comes_to_deny_ends_a_stream_that_rbac_allows() {
    let is_frozen = Arc::new(AtomicBool::new(false));
    let frozen = is_frozen.clone();
    let webhook = JsonServer::start(move |call| {
        let denied = frozen.load(Ordering::SeqCst)
            && call.body["spec"]["resourceAttributes"]["resource"] == "configmaps";
        json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "status": {"allowed": false, "denied": denied, "reason": "a freeze"}})
    });
    let file = Folder::new("webhook")
        .write("kubeconfig", webhook.endpoint.kubeconfig(&Credential::None).to_string());
    let cluster = Cluster::start(&[
        &format!("--authorization-webhook-config-file={}", file.display()),
        "--authorization-mode=Webhook",
        "--authorization-webhook-version=v1",
        "--authorization-webhook-cache-unauthorized-ttl=1ms",
    ]);
    let ((namespace, user), often) = (cluster.tenant(), json!({"streams": {"reviewInterval": "1s"}}));
    let gateway = cluster.gateway(Mode::FrontProxy, patched(super::without_timers(), often));
    let mut open = watch(&gateway.client(&Credential::user(&user, &[])), &namespace);
    let asked = || webhook.calls("").iter().filter(|call| call.body["spec"]["user"] == user).count();
    let before = asked();
    until("it is asked again", || asked() > before);
    super::assert_delivers(&cluster, &namespace, &mut open);
    is_frozen.store(true, Ordering::SeqCst);
    assert!(last_words(open, 403).contains("a freeze"));
}

#[test]
fn many_streams_that_wait_for_one_review_do_not_hold_up_another() {
    let flags = Arc::new([(); 3].map(|()| AtomicBool::new(false)));
    let shared = flags.clone();
    let webhook = JsonServer::start(move |call| {
        let ([stalls, has_stalled, is_over], is_hers) = (&*shared, call.body["spec"]["user"] == "alice");
        if is_hers && stalls.load(Ordering::SeqCst) {
            has_stalled.store(true, Ordering::SeqCst);
            tokio::task::block_in_place(|| until("the test is over", || is_over.load(Ordering::SeqCst)));
        }
        let allowed = is_hers || !has_stalled.load(Ordering::SeqCst);
        json!({"status": {"allowed": allowed, "denied": !allowed}})
    });
    let upstream = StandIn::start(Mode::Plain);
    let gateway =
        upstream.gateway(webhook_config(&webhook, json!({"authorizedTTL": "1s", "timeout": "10m"})));
    let [alice, bob] = ["alice", "bob"].map(|user| gateway.client(&Credential::user(user, &[])));
    let _hers: Vec<_> = (0..40).map(|_| upstream.watch(&alice)).collect();
    let (_feed, his) = upstream.watch(&bob);
    let [stalls, _, is_over] = &*flags;
    stalls.store(true, Ordering::SeqCst);
    last_words(his, 403);
    is_over.store(true, Ordering::SeqCst);
}

#[test]
fn a_token_that_only_the_upstream_knows_is_reviewed_again() {
    let is_good = Arc::new(AtomicBool::new(true));
    let good = is_good.clone();
    let reviewer = Reviewer::start(
        move |_| json!({"authenticated": good.load(Ordering::SeqCst), "user": {"username": "joiner"}}),
    );
    let gateway = reviewer.gateway(json!({"reviewInterval": "1s"}));
    let open = watch(&gateway.bearer("abcdef.0123456789abcdef"), "a");
    until("it is asked again", || reviewer.asked().len() >= 3);
    assert_eq!(gateway.metric("propylon_open_streams", &[]), 1.0);
    is_good.store(false, Ordering::SeqCst);
    until("the watch is revoked", || {
        gateway.metric("propylon_revoked_streams_total", &[("code", "401")]) == 1.0
    });
    drop(open);
}

/// The real API server's authorizer lags too briefly to be caught at it, so this one is made to.
#[test]
fn a_yes_from_an_upstream_that_lags_behind_the_mirror_does_not_last() {
    let stale_answers = Arc::new(AtomicUsize::new(usize::MAX));
    let left = stale_answers.clone();
    let binding = |name: &str, user: &str| {
        let metadata = json!({"name": name, "resourceVersion": "2"});
        json!({"metadata": metadata, "roleRef": {"kind": "ClusterRole", "name": "r"}, "subjects": [{"kind": "User", "name": user}]})
    };
    let cluster = JsonServer::start(move |call| {
        let items = match call.target.split('?').next().unwrap().rsplit('/').next().unwrap() {
            "clusterroles" => json!([{"metadata": {"name": "r"}, "rules": [rule("watch", "", "*")]}]),
            "clusterrolebindings" => json!([binding("hers", "alice")]),
            _ => json!([]),
        };
        let says_yes =
            || left.try_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1)).is_ok();
        let allowed =
            call.body["spec"]["user"] == "bob" || (call.body["spec"]["user"] == "alice" && says_yes());
        json!({"metadata": {"resourceVersion": "1"}, "items": items, "status": {"allowed": allowed}})
    });
    let config = base_config(Mode::Impersonation, &cluster.endpoint, &Credential::Token("own".to_owned()));
    let gateway = Gateway::start(&patched(
        patched(config, super::without_timers()),
        json!({"authentication": {"serviceAccounts": null}}),
    ));
    let _open = ["alice", "bob"].map(|user| watch(&gateway.client(&Credential::user(user, &[])), "a"));
    let reviews_of = |user: &str| {
        cluster.calls("accessreviews").iter().filter(|call| call.body["spec"]["user"] == user).count()
    };

    cluster
        .announce("clusterrolebindings", &json!({"type": "ADDED", "object": binding("unrelated", "carol")}));
    until("the unrelated change is in force", || {
        gateway.client(&Credential::user("carol", &[])).get("/api/v1/pods?watch=1").start().head() == 200
    });
    assert_eq!(reviews_of("alice"), 0);

    stale_answers.store(1, Ordering::SeqCst);
    cluster.announce("clusterrolebindings", &json!({"type": "DELETED", "object": binding("hers", "alice")}));
    until("her watch is revoked", || {
        gateway.metric("propylon_revoked_streams_total", &[("code", "403")]) == 1.0
    });
    assert_eq!(reviews_of("alice"), 2);
    until("only the delegated watch is open", || gateway.metric("propylon_open_streams", &[]) == 1.0);
    assert_eq!(gateway.metric("propylon_revoked_streams_total", &[]), 1.0);
}

#[test]
#[ignore = "needs a control plane"]
fn what_a_replica_missed_while_cut_off_from_etcd_takes_effect_when_it_reconnects() {
    let (upstream, etcd) = (StandIn::start(Mode::Plain), Etcd::start());
    let (relay, registry) = (Relay::to(etcd.endpoint), Registry(&etcd, Encoding::Json));
    let [near, far] = [etcd.endpoint, relay.endpoint].map(|store| {
        upstream
            .gateway(json!({"store": {"etcd": {"urls": [store.url()]}}, "upstream": {"maxStaleness": "10m"}}))
    });
    registry.group("staff", &["revoked", "spared"]);
    let [revoked, spared] =
        ["revoked", "spared"].map(|user| registry.token(user, &registry.user(user), 0, json!({})));
    let [early, late] = ["early", "late"].map(|user| far.client(&Credential::user(user, &["staff"])));
    let admin = near.kubectl(&staff_certificate());
    admin.propylon("user lock early", 0);
    until("the lock has arrived", || early.get("/api").status() == 403);
    let (revoked_feed, mut revoked_watch) = upstream.watch(&far.bearer(&revoked.secret));
    let (spared_feed, mut spared_watch) = upstream.watch(&far.bearer(&spared.secret));
    let (_feed, late_watch) = upstream.watch(&late);

    relay.silence(true);
    etcd.delete(&revoked.key);
    admin.propylon("user lock late", 0);
    until("the outage is noticed", || far.bearer(&spared.secret).get("/api").status() == 503);
    early.get("/api").send().refused(403);
    late.get("/api").send().ok();
    assert_open(&revoked_feed, &mut revoked_watch);

    relay.silence(false);
    last_words(revoked_watch, 401);
    last_words(late_watch, 403);
    assert_open(&spared_feed, &mut spared_watch);
}
