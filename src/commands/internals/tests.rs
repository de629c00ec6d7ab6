//! Property tests feed each parser inputs that are nearly valid, which random bytes seldom are.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::identity::store::codec::{encode_group, encode_token, encode_user, samples};

/// Picks one of the words between the bars.
fn word(words: &'static str) -> impl Strategy<Value = String> {
    select(words.split('|').map(str::to_owned).collect::<Vec<_>>())
}

fn joined(
    part: impl Strategy<Value = String>,
    most: usize,
    glue: &'static str,
) -> impl Strategy<Value = String> {
    vec(part, 0..=most).prop_map(move |parts| parts.join(glue))
}

/// Half stay whole; the others have a byte changed, added or removed, or are cut short.
fn damaged(whole: impl Strategy<Value: Into<Vec<u8>>>) -> impl Strategy<Value = Vec<u8>> {
    (whole, 0..8, any::<Index>(), any::<u8>()).prop_map(|(whole, how, at, byte)| {
        let mut bytes: Vec<u8> = whole.into();
        let at = at.index(bytes.len() + 1);
        match how {
            0 => bytes.insert(at, byte),
            1 => bytes.truncate(at),
            2 if at < bytes.len() => bytes[at] = byte,
            3 if at < bytes.len() => drop(bytes.remove(at)),
            _ => {}
        }
        bytes
    })
}

fn scope_lists() -> impl Strategy<Value = String> {
    let named =
        word("user:full|user:info|user:check-access|user:list-projects|user:list-scoped-projects|user:");
    let role = joined(word("view|system|a|*|!||é"), 4, ":").prop_map(|rest| format!("role:{rest}"));
    joined(prop_oneof![named, role, word("agent:read:a|agent:read:*|agent:read:")], 3, " ")
}

fn requests() -> impl Strategy<Value = String> {
    let start = word("/api/v1|/apis/apps/v1|/api/v1/namespaces/a|/api/v1/watch|/api/v1/proxy|//api|/apis|/x");
    let segments = word("/pods|/p|/namespaces|/status|/finalize|/projects|/watch|/|/..|%2Flog|/%C3%A9|/%ff");
    let keys = word("watch|limit|labelSelector|fieldSelector|access_token|ACCESS%5ftoken|+access_token[]|x");
    let values = word("|=|=0|=1|=False|=fal%C5%BFe|=a+b|=%zz|=metadata.name%3Dp|=metadata.name=..");
    let pair = (keys, values, word("&|&|&|&&|;|?")).prop_map(|(key, value, end)| key + &value + &end);
    let pair = prop_oneof![4 => pair, 1 => word("fieldSelector=metadata.name=p&|watch=true&")];
    (word("GET|GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS"), start, joined(segments, 5, ""), joined(pair, 4, ""))
        .prop_map(|(method, start, rest, query)| format!("{method} {start}{rest}?{query}"))
}

fn field_selectors() -> impl Strategy<Value = String> {
    let value = joined(word(r"p|q|é|\\|\,|\=|\|=|!"), 3, "");
    let term = (word("metadata.name|metadata.name|x| metadata.name|"), word("=|==|!=|"), value);
    joined(term.prop_map(|(field, operator, value)| field + &operator + &value), 3, ",")
}

fn label_selectors() -> impl Strategy<Value = String> {
    let value =
        || prop_oneof![9 => word("a|7|in|a-b|| a |-1|a b"), 1 => (62..65_usize).prop_map(|n| "v".repeat(n))];
    let test = prop_oneof![
        Just(String::new()),
        (word("=|==| != |>|<"), value()).prop_map(|(operator, value)| operator + &value),
        (word("in|notin"), joined(value(), 4, ","))
            .prop_map(|(operator, set)| format!(" {operator} ({set})")),
    ];
    let key = word("a|app|in|x.io/a|A_b| a|!a|X/a|a/|-a");
    joined((key, test).prop_map(|(key, test)| key + &test), 3, ",")
}

fn values() -> impl Strategy<Value = Vec<u8>> {
    let token = samples::tokens().prop_map(|token| [samples::token(&token), encode_token(&token).unwrap()]);
    let others = any::<[String; 2]>().prop_map(|[a, b]| {
        let encrypted = format!("k8s:enc:aescbc:{a}").into_bytes();
        [
            encode_user(&a, &b),
            samples::user(&a, &b),
            encode_group(&a, &[&b]),
            samples::group(&a, &[&b]),
            encrypted,
        ]
    });
    prop_oneof![
        4 => (token, any::<Index>()).prop_map(|(values, at)| at.get(&values).clone()),
        2 => (others, any::<Index>()).prop_map(|(values, at)| at.get(&values).clone()),
        1 => vec(any::<u8>(), 0..64).prop_map(|garbage| samples::envelope("", &[garbage])),
    ]
}

fn protocol_headers() -> impl Strategy<Value = String> {
    let bearer = (word("|||x|\""), any::<bool>(), word("|t|sha256~é?>"), word("|||=")).prop_map(
        |(before, is_lower, token, after)| {
            let prefix = if is_lower { "base64url" } else { "Base64URL" };
            let token = BASE64_URL_SAFE_NO_PAD.encode(token);
            format!("{before}{prefix}.bearer.authorization.k8s.io.{token}{after}")
        },
    );
    let entry = prop_oneof![bearer, word("v5.channel.k8s.io|base64.binary.k8s.io|")];
    joined((entry, word(",|, |\t,|\n")).prop_map(|(entry, end)| entry + &end), 4, "")
}

proptest! {
    #![proptest_config(Config {
        cases: 2048,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_scope_is_read_as_it_is_written(input in damaged(scope_lists())) {
        scopes(&input);
    }

    #[test]
    fn a_target_resolves_as_in_the_model_and_loses_only_its_token(input in damaged(requests())) {
        request_info(&input);
    }

    #[test]
    fn a_field_selector_is_read_as_in_the_model(input in damaged(field_selectors())) {
        field_selector(&input);
    }

    #[test]
    fn a_label_selector_is_accepted_as_in_the_model(input in damaged(label_selectors())) {
        label_selector(&input);
    }

    #[test]
    fn what_is_read_from_the_store_can_be_written_back(input in damaged(values())) {
        stored_values(&input);
    }

    #[test]
    fn no_token_stays_among_the_subprotocols(input in damaged(protocol_headers())) {
        subprotocol(&input);
    }
}
