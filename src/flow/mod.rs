//! The flow control stage: rate and concurrency limits. Every rule that matches applies.

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;

use crate::config::{self, Faults, FlowMatch};
use crate::model::rbac::path_matches;
use crate::model::{Call, Refusal, Stage};
use crate::runtime::{Bucket, Counts};

const TRACKED_USERS: u64 = 100_000;
/// A rule's refusals are immediate up to this rate. Past it each waits a little, or a client that
/// retries at once would spend the gateway's CPU on being refused.
const PROMPT_REFUSAL_INTERVAL: Duration = Duration::from_millis(10);
const PROMPT_REFUSAL_BURST: u32 = 200;
const REFUSAL_DELAY: Duration = Duration::from_millis(250);

pub struct FlowControl {
    rules: Vec<Rule>,
}

struct Rule {
    name: String,
    selector: FlowMatch,
    per_user: bool,
    rate: Option<RateLimit>,
    concurrency: Option<(usize, Counts)>,
    prompt_refusals: Bucket,
}

struct RateLimit {
    refill: Duration,
    burst: u32,
    buckets: Cache<String, Arc<Bucket>>,
}

impl FlowControl {
    pub fn new(config: &config::FlowControl, faults: &mut Faults) -> Self {
        if config.max_streams_per_user == 0 {
            faults.add("flowControl.maxStreamsPerUser", "must be at least 1");
        }
        let rules = config
            .rules
            .iter()
            .enumerate()
            .map(|(index, rule)| Rule::new(rule, format!("flowControl.rules[{index}]"), faults));
        Self { rules: rules.collect() }
    }

    /// Concurrency first, and every bucket asked before any is charged, so that a refused request
    /// uses up no other rule's allowance.
    fn admit(&self, call: &mut Call) -> Result<(), (&Rule, &'static str, Duration)> {
        let (mut slots, mut buckets) = (Vec::new(), Vec::new());
        for rule in self.rules.iter().filter(|rule| matches(&rule.selector, call)) {
            let key = if rule.per_user { call.account() } else { "".into() };
            // A watch would hold its slot for hours, so streams count only where a rule says so.
            if let Some((limit, counts)) =
                rule.concurrency.as_ref().filter(|_| !call.is_stream() || rule.selector.streams.is_some())
            {
                slots.push(counts.take(&key, *limit).ok_or((rule, "concurrency", Duration::ZERO))?);
            }
            if let Some(RateLimit { refill, burst, buckets: all }) = &rule.rate {
                let bucket = all.get_with_by_ref(&*key, || Arc::new(Bucket::new(*refill, *burst)));
                bucket.peek().map_err(|wait| (rule, "rate", wait))?;
                buckets.push((rule, bucket));
            }
        }
        for (rule, bucket) in buckets {
            bucket.take().map_err(|wait| (rule, "rate", wait))?;
        }
        if !slots.is_empty() {
            call.exchange.held.push(Box::new(slots));
        }
        Ok(())
    }
}

impl Stage<Call> for FlowControl {
    type Out = Call;

    async fn run(&self, mut call: Call) -> Result<Call, Refusal> {
        let Err((rule, limit, wait)) = self.admit(&mut call) else {
            return Ok(call);
        };
        if rule.prompt_refusals.take().is_err() {
            Box::pin(tokio::time::sleep(REFUSAL_DELAY)).await;
        }
        Err(Refusal::too_many_requests(
            format_args!("too many requests: the {limit} limit of the rule {} is reached", rule.name),
            wait,
        ))
    }
}

impl Rule {
    fn new(config: &config::FlowRule, field: String, faults: &mut Faults) -> Self {
        if config.rate.is_none() && config.concurrency.is_none() {
            faults.add(&field, "needs a rate or a concurrency");
        }
        if config.concurrency == Some(0) {
            faults.add(format!("{field}.concurrency"), "must be at least 1");
        }
        let rate = config.rate.and_then(|rate| {
            let refill = faults.check(format!("{field}.rate"), rate.refill())?;
            // After this long unused, a bucket is full again and need not be remembered.
            let buckets =
                Cache::builder().max_capacity(TRACKED_USERS).time_to_idle(refill * rate.burst).build();
            Some(RateLimit { refill, burst: rate.burst, buckets })
        });
        Self {
            name: if config.name.is_empty() { field } else { config.name.clone() },
            selector: config.selector.clone(),
            per_user: config.per_user,
            rate,
            concurrency: config.concurrency.map(|limit| (limit, Counts::default())),
            prompt_refusals: Bucket::new(PROMPT_REFUSAL_INTERVAL, PROMPT_REFUSAL_BURST),
        }
    }
}

/// An entry is a name, or a prefix and `*`.
fn matches(selector: &FlowMatch, call: &Call) -> bool {
    let fits = |patterns: &[String], value: &str| {
        patterns.is_empty() || patterns.iter().any(|pattern| path_matches(pattern, value))
    };
    let (user, info) = (call.subject(), &call.info);
    let is_about_resources = !selector.api_groups.is_empty() || !selector.resources.is_empty();
    selector.streams.is_none_or(|streams| streams == call.is_stream())
        && fits(&selector.users, &user.name)
        && (selector.groups.is_empty() || user.groups.iter().any(|group| fits(&selector.groups, group)))
        && fits(&selector.verbs, &info.verb)
        && (!is_about_resources
            || (info.is_resource_request
                && fits(&selector.api_groups, &info.api_group)
                && fits(&selector.resources, &info.full_resource())))
        && fits(&selector.namespaces, &info.namespace)
}
