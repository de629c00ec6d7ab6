//! These properties hold for any rules, users and requests.

use std::sync::Arc;

use futures_util::FutureExt;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::effects::{self, Place};
use super::{Guardrails, Namespaces, Restrictions, Rule, Ruling, Written};
use crate::base::config::{Enforcement, Guardrail, GuardrailAction, Match};
use crate::base::model::{Refusal, RequestInfo, User, extra};
use crate::policy::request_info::resolve;

const NAMESPACES: [&str; 4] = ["shop", "shop-test", "kube-system", "other"];
const REQUESTS: [&str; 20] = [
    "GET /api/v1/namespaces/shop/secrets/db",
    "GET /api/v1/namespaces/kube-system/secrets",
    "PATCH /api/v1/namespaces/shop-test/secrets/db",
    "GET /api/v1/secrets",
    "GET /api/v1/watch/secrets",
    "GET /api/v1/pods",
    "DELETE /api/v1/pods",
    "DELETE /api/v1/namespaces/shop/pods",
    "GET /api/v1/namespaces/shop/pods/web/exec",
    "POST /api/v1/namespaces/other/pods/web/eviction",
    "GET /api/v1/nodes",
    "GET /api/v1/nodes/one/proxy/pods",
    "GET /api/v1/namespaces",
    "POST /api/v1/namespaces",
    "DELETE /api/v1/namespaces/kube-system",
    "PUT /apis/apps/v1/namespaces/shop/deployments/web",
    "GET /apis/apps/v1/watch/deployments",
    "GET /apis/example.com/v1/namespaces/shop/secrets",
    "GET /apis/image.openshift.io/v1/namespaces/shop/imagestreams/web/secrets",
    "GET /healthz",
];

/// Picks one of the words between the bars.
fn word(words: &'static str) -> impl Strategy<Value = String> {
    select(words.split('|').map(str::to_owned).collect::<Vec<_>>())
}

/// Most lists are empty, or hardly any rule would match.
fn list(words: &'static str) -> impl Strategy<Value = Vec<String>> {
    (0..3_u8, vec(word(words), 1..3)).prop_map(|(die, list)| if die == 0 { list } else { Vec::new() })
}

prop_compose! {
    fn selector()(
        users in list("ann|anna|bob|an*|*|é*"),
        groups in list("dev|ops|dev*|*"),
        agents in list("helper|help*|*"),
        verbs in list("get|list|watch|create|update|patch|delete|delete*|*"),
        api_groups in list("|apps|app*|*"),
        resources in list("secrets|pods|pods/exec|pods/*|pods*|namespaces|nodes/proxy|deployments|*"),
        namespaces in list("|shop|shop*|shop-*|kube-system|*"),
        clusters in list("prod|prod*|test"),
        streams in select(vec![None, None, None, None, Some(true), Some(false)]),
    ) -> Match {
        Match { users, groups, agents, verbs, api_groups, resources, namespaces, clusters, streams }
    }
}

prop_compose! {
    fn guardrail()(
        selector in selector(),
        except in vec(selector(), 0..2),
        action in select(vec![GuardrailAction::Deny, GuardrailAction::MaskSecrets]),
        enforcement in select(vec![Enforcement::Deny, Enforcement::Deny, Enforcement::Warn, Enforcement::Audit]),
    ) -> Guardrail {
        Guardrail { selector: Some(selector), except, action, enforcement, ..Guardrail::default() }
    }
}

prop_compose! {
    fn user()(
        name in word("ann|anna|bob|aé|éva"),
        groups in vec(word("dev|developers|ops"), 0..3),
        agent in list("helper|helpful|other"),
    ) -> User {
        User { name, groups, extra: [(extra::AGENT.to_owned(), agent)].into(), ..User::default() }
    }
}

fn written() -> impl Strategy<Value = (bool, Option<&'static str>)> {
    (any::<bool>(), proptest::option::of(select(NAMESPACES.to_vec())))
}

fn requests() -> [RequestInfo; 20] {
    REQUESTS.map(|line| {
        let (method, path) = line.split_once(' ').unwrap();
        resolve(&method.parse().unwrap(), path, "").unwrap()
    })
}

/// Each rule is named by its place.
fn build(rules: &[Guardrail]) -> Guardrails {
    let named = rules.iter().enumerate().map(|(at, rule)| Guardrail { name: at.to_string(), ..rule.clone() });
    Guardrails::of(named.map(|rule| Arc::new(Rule::new(&rule))).collect())
}

/// Says how much is kept back in each namespace: 0 is nothing, 1 values, 2 objects and 3 the whole request.
fn withheld(
    rules: &Guardrails,
    users: &[Option<&User>],
    info: &RequestInfo,
    written: Written<'_>,
) -> [u8; 4] {
    let mut restrictions = Restrictions::default();
    let is_namespaced = std::future::ready(Ok::<_, Refusal>(info.resource != "nodes"));
    let verdict = restrictions.enforce(rules.find(users, info, written, "prod"), info, is_namespaced);
    let is_refused = matches!(verdict.now_or_never().unwrap().unwrap(), Ruling::Forbidden(_));
    NAMESPACES.map(|name| {
        let is_in = |sets: &[Namespaces]| sets.iter().any(|set| set.contains(name));
        match (is_refused, is_in(&restrictions.hidden)) {
            (true, _) => 3,
            (_, true) => 2,
            _ => u8::from(is_in(&restrictions.masked)),
        }
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(22), failure_persistence: None, ..Config::default() })]

    #[test]
    fn one_more_rule_or_an_impersonator_never_allows_or_shows_more(
        mut rules in vec(guardrail(), 0..6),
        added in guardrail(),
        place in any::<Index>(),
        (subject, caller) in (user(), user()),
        (is_apply, new_namespace) in written(),
    ) {
        let (fewer, is_on_trial) = (build(&rules), added.enforcement != Enforcement::Deny);
        rules.insert(place.index(rules.len() + 1), added);
        let (more, written) = (build(&rules), Written { is_apply, new_namespace });
        for info in requests() {
            let before = withheld(&fewer, &[Some(&subject)], &info, written);
            let after = withheld(&more, &[Some(&subject)], &info, written);
            let as_another = withheld(&more, &[Some(&caller), Some(&subject)], &info, written);
            let grows = (0..NAMESPACES.len()).all(|at| before[at] <= after[at] && after[at] <= as_another[at]);
            prop_assert!(grows, "{:?}, {:?} and {:?} for {:?}", before, after, as_another, info);
            prop_assert!(!is_on_trial || before == after, "a rule on trial changed {:?}", info);
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(22), failure_persistence: None, cases: 32, ..Config::default() })]

    /// A set of rules takes up to three words here.
    #[test]
    fn the_index_finds_what_reading_every_rule_finds(
        rules in vec(guardrail(), 0..140),
        subject in user(),
        cluster in word("prod|prod-eu|test"),
        (is_apply, new_namespace) in written(),
    ) {
        let (guardrails, written) = (build(&rules), Written { is_apply, new_namespace });
        for info in requests() {
            let (own, further) = effects::of(&info, written);
            let mut expected = Vec::new();
            for effect in [&own].into_iter().chain(&further) {
                for rule in &guardrails.rules {
                    let holds = rule.holds_in(&subject, effect, &cluster).is_some_and(|namespaces| {
                        !matches!(effect.place, Place::In(name) if !namespaces.contains(name))
                    });
                    expected.extend(holds.then(|| rule.config.name.clone()));
                }
            }
            let found = guardrails.find(&[Some(&subject)], &info, written, &cluster);
            let found: Vec<_> = found.iter().map(|it| it.rule.config.name.clone()).collect();
            prop_assert_eq!(found, expected, "for {:?}", info);
        }
    }
}
