//! Every back end must pass these tests.

use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::json;

use super::api_server::ApiServer;
use super::etcd_server::EtcdServer;
use super::{DEADLINE, Running, backend, ends, eventually, token};
use crate::base::model::Validity;
use crate::base::model::stored::AccessToken;
use crate::base::runtime::Setup;
use crate::identity::store::codec::{self, DecodeError, samples};
use crate::identity::store::raw::PAGE_SIZE;
use crate::identity::store::{Backend, Directory, Kind, StoreError};

macro_rules! on_every_back_end {
    ($($case:ident),* $(,)?) => {
        mod embedded {
            use super::*;
            $(#[tokio::test]
            async fn $case() {
                let folder = tempfile::tempdir().unwrap();
                let backend = backend(folder.path(), json!({}));
                backend.open().await.unwrap();
                super::$case(backend).await;
            })*
        }

        mod etcd {
            use super::*;
            $(#[tokio::test]
            #[ignore = "needs etcd"]
            async fn $case() {
                let server = EtcdServer::start().await;
                super::$case(server.backend()).await;
            })*
        }

        /// All cases run in one test, since an API server is too slow to start for each case.
        #[tokio::test]
        #[ignore = "needs a control plane"]
        async fn kubernetes() {
            let server = ApiServer::start().await;
            $(println!(stringify!($case));
            Box::pin($case(server.backend().await)).await;)*
        }
    };
}

on_every_back_end!(
    writes_are_conditional,
    lists_are_paged_and_keep_to_their_kind,
    a_watch_reports_changes_in_order,
    an_updated_value_still_expires,
    a_replaced_token_has_its_own_lifetime,
    a_witness_ends_with_its_token,
    a_witness_ends_with_its_user_or_memberships,
    unrelated_changes_end_no_witness,
    a_users_tokens_are_indexed_whoever_wrote_them,
    an_unreadable_group_grants_nothing_and_may_hold_anyone,
    names_cannot_leave_their_folder,
    protobuf_is_read_and_stays_protobuf,
    an_encrypted_value_says_so,
    use_extends_a_token_by_its_window,
    racing_extensions_neither_shrink_nor_resurrect,
    a_back_end_outlives_a_directory,
);

async fn writes_are_conditional(Backend { store }: Backend) {
    let read = async || store.get(Kind::User, "a").await.unwrap();
    assert!(store.create(Kind::User, "a", b"1", None).await.unwrap());
    assert!(!store.create(Kind::User, "a", b"2", Some(DEADLINE)).await.unwrap());
    assert!(store.get(Kind::Group, "a").await.unwrap().is_none());

    let first = read().await.unwrap();
    assert_eq!(first.value, b"1");
    assert!(store.update(Kind::User, "a", b"3", first.revision).await.unwrap());
    assert!(!store.update(Kind::User, "a", b"4", first.revision).await.unwrap());
    let second = read().await.unwrap();
    assert_eq!(second.value, b"3");

    store.delete(Kind::User, "a").await.unwrap();
    store.delete(Kind::User, "a").await.unwrap();
    assert!(!store.update(Kind::User, "a", b"5", second.revision).await.unwrap());
    assert!(read().await.is_none());

    assert!(store.create(Kind::User, "a", b"6", Some(Duration::MAX)).await.unwrap());
    for stale in [first, second] {
        assert!(!store.update(Kind::User, "a", b"7", stale.revision).await.unwrap());
    }
}

async fn lists_are_paged_and_keep_to_their_kind(backend: Backend) {
    let names: Vec<String> = (0..PAGE_SIZE + 5).map(|index| format!("g{index:04}")).collect();
    for name in &names {
        backend.put_group(name, &["ann"]).await.unwrap();
    }
    backend.put_user("ann", "u1").await.unwrap();
    let first = backend.store.list(Kind::Group, None).await.unwrap();
    assert_eq!(first.items.len(), PAGE_SIZE);
    let second = backend.store.list(Kind::Group, first.next).await.unwrap();
    assert_eq!((second.items.len(), second.next.is_none()), (5, true));
    assert_eq!(Running::start(&backend).await.groups("ann").await.0, Some(names));
}

async fn a_watch_reports_changes_in_order(backend: Backend) {
    backend.put_user("earlier", "u0").await.unwrap();
    let changes = backend.store.watch().await.unwrap();
    backend.put_user("ann", "u1").await.unwrap();
    backend.put_user("ann", "u2").await.unwrap();
    backend.store.delete(Kind::User, "ann").await.unwrap();
    let values = changes.take(3).map_ok(|change| change.value).try_collect::<Vec<_>>();
    let expected = [Some(codec::encode_user("ann", "u1")), Some(codec::encode_user("ann", "u2")), None];
    assert_eq!(tokio::time::timeout(DEADLINE, values).await.unwrap().unwrap(), expected);
}

async fn an_updated_value_still_expires(backend: Backend) {
    let token = AccessToken { expires_in: 3, ..token("t") };
    backend.put_token(&token).await.unwrap();
    let entry = backend.store.get(Kind::AccessToken, "t").await.unwrap().unwrap();
    assert!(backend.store.update(Kind::AccessToken, "t", &entry.value, entry.revision).await.unwrap());
    let running = Running::start(&backend).await;
    let (found, validity) = running.token("t").await;
    assert_eq!(found, Some(token));
    ends(&validity).await;
    assert_eq!(running.token("t").await.0, None);
}

async fn a_replaced_token_has_its_own_lifetime(backend: Backend) {
    let running = Running::start(&backend).await;
    for (name, expires_in) in [("t", 1), ("t", 0), ("clock", 3)] {
        backend.put_token(&AccessToken { expires_in, ..token(name) }).await.unwrap();
    }
    super::eventually("the later token expires", async || running.token("clock").await.0.is_none()).await;
    assert!(running.token("t").await.0.is_some());
}

async fn a_witness_ends_with_its_token(backend: Backend) {
    let running = Running::start(&backend).await;
    let (found, absent) = running.token("t").await;
    assert!(found.is_none() && absent.is_undisturbed());
    backend.put_token(&token("t")).await.unwrap();
    ends(&absent).await;

    let (found, present) = running.token("t").await;
    assert!(found.is_some() && present.is_undisturbed());
    backend.store.delete(Kind::AccessToken, "t").await.unwrap();
    ends(&present).await;
    assert_eq!(running.token("t").await.0, None);
}

async fn a_witness_ends_with_its_user_or_memberships(backend: Backend) {
    backend.put_group("ops", &["ann"]).await.unwrap();
    let running = Running::start(&backend).await;
    let (found, validity) = running.groups("ann").await;
    assert_eq!(found, None);
    backend.put_user("ann", "u1").await.unwrap();
    ends(&validity).await;

    for (group, members, expected) in [("dev", "ann", &["dev", "ops"][..]), ("ops", "bob", &["dev"])] {
        let (_, validity) = running.groups("ann").await;
        backend.put_group(group, &[members]).await.unwrap();
        ends(&validity).await;
        assert_eq!(running.groups("ann").await.0.unwrap(), expected);
    }
    for (kind, name, expected) in [(Kind::Group, "dev", Some(Vec::new())), (Kind::User, "ann", None)] {
        let (_, validity) = running.groups("ann").await;
        backend.store.delete(kind, name).await.unwrap();
        ends(&validity).await;
        assert_eq!(running.groups("ann").await.0, expected);
    }
}

async fn unrelated_changes_end_no_witness(backend: Backend) {
    // Names share a counter by chance, about once in 16,000 directories; twice running is a fault.
    for _ in 0..2 {
        backend.put_group("dev", &["ann"]).await.unwrap();
        let running = Running::start(&backend).await;
        let bystanders = [running.groups("ann").await.1, running.token("t").await.1];

        let (_, validity) = running.groups("bob").await;
        backend.put_group("dev", &["bob", "ann"]).await.unwrap();
        ends(&validity).await;
        let (_, validity) = running.groups("t").await;
        backend.put_user("t", "u2").await.unwrap();
        ends(&validity).await;
        let (_, validity) = running.token("ann").await;
        backend.put_token(&token("ann")).await.unwrap();
        ends(&validity).await;
        if bystanders.iter().all(Validity::is_undisturbed) {
            return;
        }
    }
    panic!("an unrelated change ended a witness");
}

async fn an_unreadable_group_grants_nothing_and_may_hold_anyone(backend: Backend) {
    backend.put_user("ann", "u1").await.unwrap();
    backend.put_group("dev", &["ann"]).await.unwrap();
    backend.put_group("ops", &["ann"]).await.unwrap();
    let running = Running::start(&backend).await;
    let (_, validity) = running.groups("ann").await;
    let sound = running.directory.witness_damage();
    assert!(running.directory.unsure_groups_of("ann").is_empty());
    let entry = backend.store.get(Kind::Group, "dev").await.unwrap().unwrap();
    backend.store.update(Kind::Group, "dev", b"{garbage", entry.revision).await.unwrap();
    ends(&validity).await;
    let mut validity = Validity::default();
    validity.rests_on(sound);
    ends(&validity).await;
    let replicas = [running, Running::start(&backend).await];
    for replica in &replicas {
        assert_eq!(replica.groups("ann").await.0.unwrap(), ["ops"]);
        assert_eq!(replica.directory.unsure_groups_of("bob"), ["dev"]);
    }

    let damaged = backend.store.get(Kind::Group, "dev").await.unwrap().unwrap();
    backend.store.update(Kind::Group, "dev", &entry.value, damaged.revision).await.unwrap();
    for replica in &replicas {
        replica.has_groups("ann", &["dev", "ops"]).await;
        assert!(replica.directory.unsure_groups_of("bob").is_empty());
        // A request of hers that was authenticated before the repair still lacks the group.
        assert_eq!(replica.directory.unsure_groups_of("ann"), ["dev"]);
    }
}

async fn names_cannot_leave_their_folder(backend: Backend) {
    let running = Running::start(&backend).await;
    for name in ["", "a/b", "../groups/dev"] {
        backend.store.create(Kind::User, name, &codec::encode_user(name, "u1"), None).await.unwrap();
        assert_eq!(running.groups(name).await.0, None);
        assert_eq!(running.token(name).await.0, None);
        assert!(matches!(backend.put_user(name, "u1").await, Err(StoreError::Invalid { .. })));
        assert!(matches!(backend.put_token(&token(name)).await, Err(StoreError::Invalid { .. })));
    }
}

async fn protobuf_is_read_and_stays_protobuf(backend: Backend) {
    let (store, token) = (&backend.store, token("t"));
    store.create(Kind::AccessToken, "t", &samples::token(&token), None).await.unwrap();
    store.create(Kind::User, "ann", &samples::user("ann", "u1"), None).await.unwrap();
    store.create(Kind::Group, "dev", &samples::group("dev", &["ann"]), None).await.unwrap();
    let running = Running::start(&backend).await;
    assert_eq!(running.token("t").await.0.as_ref(), Some(&token));
    let (user, groups) = running.directory.user("ann", &mut Validity::default()).await.unwrap().unwrap();
    assert_eq!((user.uid.as_str(), groups), ("u1", vec!["dev".to_owned()]));

    running.directory.extend_token("t", token.created + 100, 300).await.unwrap();
    let stored = store.get(Kind::AccessToken, "t").await.unwrap().unwrap().value;
    assert_eq!(stored, samples::token(&AccessToken { inactivity_timeout_seconds: 400, ..token }));
}

async fn an_encrypted_value_says_so(backend: Backend) {
    backend.store.create(Kind::AccessToken, "t", b"k8s:enc:aesgcm:v1:1:\xff\x00", None).await.unwrap();
    let running = Running::start(&backend).await;
    let error = running.directory.token("t", &mut Validity::default()).await.unwrap_err();
    assert!(matches!(
        error,
        StoreError::Unreadable { source: DecodeError::Encrypted { provider: "aesgcm" }, .. }
    ));
    assert!(error.to_string().contains("OAuthAccessToken cannot be read: it is encrypted"), "{error}");
}

async fn use_extends_a_token_by_its_window(backend: Backend) {
    for (client, window) in [("slow", Some(1000)), ("forever", Some(0)), ("plain", None)] {
        let value = json!({"accessTokenInactivityTimeoutSeconds": window}).to_string();
        backend.store.create(Kind::OAuthClient, client, value.as_bytes(), None).await.unwrap();
    }
    let running = Running::start(&backend).await;
    for (client, before, age, after) in [
        ("missing", 300, 100, 400),
        ("", 300, 100, 400),
        ("plain", 300, 100, 400),
        ("plain", 300, 29, 300),
        ("plain", 900, 100, 900),
        ("slow", 300, 100, 1100),
        ("slow", 0, 100, 0),
        ("forever", 300, 100, 0),
    ] {
        let token =
            AccessToken { client_name: client.into(), inactivity_timeout_seconds: before, ..token("t") };
        backend.put_token(&token).await.unwrap();
        running.directory.extend_token("t", token.created + age, 300).await.unwrap();
        let expected = AccessToken { inactivity_timeout_seconds: after, ..token };
        assert_eq!(running.token("t").await.0, Some(expected));
    }
}

async fn racing_extensions_neither_shrink_nor_resurrect(backend: Backend) {
    let running = Running::start(&backend).await;
    let token = token("t");
    let extend =
        async |age: i64| running.directory.extend_token("t", token.created + age, 300).await.unwrap();
    for _ in 0..10 {
        backend.put_token(&token).await.unwrap();
        join_all([100, 400, 200, 300].map(&extend)).await;
        assert_eq!(running.token("t").await.0.unwrap().inactivity_timeout_seconds, 700);

        tokio::join!(extend(500), backend.store.delete(Kind::AccessToken, "t")).1.unwrap();
        assert_eq!(running.token("t").await.0, None);
    }
}

async fn a_back_end_outlives_a_directory(backend: Backend) {
    backend.put_user("ann", "u1").await.unwrap();
    let (old, new) = (Running::start(&backend).await, Running::start(&backend).await);
    let (stopped, (_, validity)) = (old.directory.clone(), old.groups("ann").await);
    drop(old);
    ends(&validity).await;
    assert!(matches!(stopped.user("ann", &mut Validity::default()).await, Err(StoreError::Unavailable(_))));

    backend.put_group("dev", &["ann"]).await.unwrap();
    new.has_groups("ann", &["dev"]).await;
}

async fn a_users_tokens_are_indexed_whoever_wrote_them(backend: Backend) {
    let of = |name, user: &str| AccessToken { user_name: user.to_owned(), ..token(name) };
    backend.put_token(&of("sha256~before", "holder")).await.unwrap();
    let mut setup = Setup::for_test(std::path::Path::new(""));
    let directory = Directory::new(backend.clone(), false, &mut setup);
    directory.index_tokens();
    assert_eq!(directory.tokens_of("holder"), None);
    let _jobs = setup.start_jobs();
    let held = || {
        let mut names: Vec<String> = directory.tokens_of("holder")?;
        names.sort();
        Some(names.join(" "))
    };
    eventually("the index has loaded", async || held().as_deref() == Some("sha256~before")).await;

    directory.put_token(&of("sha256~own", "holder")).await.unwrap();
    assert_eq!(held().unwrap(), "sha256~before sha256~own");
    let minted = AccessToken { creator: "holder".to_owned(), ..of("sha256~foreign", "robot") };
    backend.put_token(&minted).await.unwrap();
    backend.put_token(&of("sha256~own", "another")).await.unwrap();
    backend.delete(Kind::AccessToken, "sha256~before").await.unwrap();
    eventually("the index has followed", async || held().unwrap() == "sha256~foreign").await;
}
