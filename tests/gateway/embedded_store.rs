//! A store in format 1, written here byte for byte, and a gateway that is killed while it writes to it.

use redb::{Database, TableDefinition};

use crate::support::*;

const TOKENS: usize = 300;

fn token(number: usize) -> String {
    format!("sha256~{number}")
}

/// Every token has an inactivity timeout, so its first use is a write. Token 0 has lapsed.
fn write_store(folder: &Folder) {
    let database = Database::create(folder.join("store.redb")).unwrap();
    let transaction = database.begin_write().unwrap();
    let mut meta = transaction.open_table(TableDefinition::<&str, i64>::new("meta")).unwrap();
    meta.insert("format", 1).unwrap();
    meta.insert("revision", 1).unwrap();
    transaction.open_table(TableDefinition::<(i64, &str), ()>::new("expiries")).unwrap();
    let mut objects =
        transaction.open_table(TableDefinition::<&str, (i64, i64, &[u8])>::new("objects")).unwrap();
    let mut put = |key: String, object: Value| {
        drop(objects.insert(&*key, (1, i64::MAX, object.to_string().as_bytes())).unwrap())
    };
    put(
        "users/ann".into(),
        json!({"apiVersion": "user.openshift.io/v1", "kind": "User", "metadata": {"name": "ann", "uid": "u1"}}),
    );
    for number in 0..TOKENS {
        let name = format!(
            "sha256~{}",
            b64url(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, number.to_string().as_bytes()))
        );
        let object = json!({
            "apiVersion": "oauth.openshift.io/v1",
            "kind": "OAuthAccessToken",
            "metadata": {"name": name, "creationTimestamp": jiff::Timestamp::from_second(now() - 60).unwrap()},
            "userName": "ann",
            "userUID": "u1",
            "inactivityTimeoutSeconds": if number == 0 { 30 } else { 600 },
        });
        put(format!("oauth/accesstokens/{name}"), object);
    }
    drop((meta, objects));
    transaction.commit().unwrap();
}

#[test]
fn a_gateway_killed_while_it_writes_comes_back_with_every_token_as_it_was() {
    let (upstream, folder) = (StandIn::start(Mode::Plain), Folder::new("store"));
    write_store(&folder);
    let patch = json!({"store": {"embedded": {"path": folder.0}}, "authentication": {"oauthTokens": {"inactivityTimeout": "1h"}}});
    for used in [TOKENS / 3, TOKENS * 2 / 3, TOKENS] {
        let mut gateway = upstream.gateway(patch.clone());
        let client = gateway.anonymous();
        let get = |number| {
            client.get("/public").header("authorization", &format!("Bearer {}", token(number))).start()
        };
        get(0).reply().refused(401);
        (1..used).map(get).collect::<Vec<_>>().into_iter().for_each(|pending| drop(pending.reply().ok()));
        gateway.process.kill();
    }
}
