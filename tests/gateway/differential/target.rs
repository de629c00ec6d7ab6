//! Random request targets, as they go on the wire.

use super::dice::Dice;
use super::words::{API_GROUPS, NAMES, NAMESPACES, ODD, PATHS, RESOURCES, SUBRESOURCES, VERSIONS};

pub const NOT_UTF8: &[&str] = &["%FF", "%C3%28", "%E6%97", "%F0%9F%A6"];
/// Each stays malformed whatever follows it.
pub const BAD_ESCAPES: &[&str] = &["%zz", "%4g", "%%-"];

const WATCH_VALUES: &[&str] = &["true", "1", "", "0", "false", "False", "falſe", "no", "00", " false"];
const NUMBERS: &[&str] = &["5", "0", "-1", "+7", "", "x", "1.5", "0x10", "1_0", " 1", "9223372036854775808"];
const OTHER_KEYS: &[&str] = &[
    "resourceVersion",
    "resourceVersionMatch",
    "continue",
    "allowWatchBookmarks",
    "sendInitialEvents",
    "Watch",
    "fieldselector",
    "kind",
    "",
];
const FIELD_PIECES: &[&str] = &[
    "metadata.name",
    "metadata.name=p",
    "=",
    "==",
    "!=",
    "!",
    ",",
    "\\",
    "\\,",
    "\\=",
    "\\\\",
    " ",
    "q",
    "é",
];
const LABEL_KEYS: &[&str] = &["app", "x.io/app", "in", "notin", "A_b.c"];
const BAD_LABEL_KEYS: &[&str] = &["-a", "X.io/a", "/a", "a/", "a/b/c", "é", "a..b/c"];
const LABEL_TESTS: &[&str] = &[
    "",
    "=web",
    "==web",
    "!=web",
    "=",
    " in (a,b)",
    " notin (a)",
    " in ()",
    " in (,)",
    ">1",
    "<20",
    " = in",
];
const LABEL_PIECES: &[&str] =
    &["a", "1", "-1", ",", ",", ",", "(", ")", " ", "\t", "\0", "!", "=", ">", " in ", " notin ", "a.", "é"];

pub fn random(dice: &mut Dice) -> String {
    // Only for a collection does the query count.
    let is_collection = dice.percent(50);
    let path = path(dice, is_collection);
    if dice.percent(if is_collection { 80 } else { 20 }) { format!("{path}?{}", query(dice)) } else { path }
}

fn path(dice: &mut Dice, is_collection: bool) -> String {
    let mut segments = if dice.percent(15) {
        dice.pick(PATHS).split('/').skip(1).collect()
    } else {
        resource_segments(dice, is_collection)
    };
    while dice.percent(20) {
        let (place, word) = (dice.below(segments.len() + 1), dice.pick(ODD));
        match dice.below(4) {
            0 => segments.truncate(place.max(1)),
            1 => segments.push(word),
            _ => segments.insert(place, word),
        }
    }
    let mut path = String::new();
    for segment in segments {
        path += if !path.is_empty() && dice.percent(2) { dice.pick(&["%2F", "%2f"]) } else { "/" };
        path += &encoded(dice, segment, "*+,;=&:@'");
    }
    match dice.below(100) {
        0..2 => path + dice.pick(NOT_UTF8),
        2 => path + dice.pick(BAD_ESCAPES),
        3..7 => path + "/",
        _ => path,
    }
}

fn resource_segments(dice: &mut Dice, is_collection: bool) -> Vec<&'static str> {
    let mut segments =
        if dice.percent(50) { vec!["api"] } else { vec!["apis", dice.mostly(API_GROUPS, ODD)] };
    segments.push(dice.pick(VERSIONS));
    if dice.percent(12) {
        segments.push(dice.pick(&["watch", "proxy"]));
        if dice.percent(10) {
            return segments;
        }
    }
    if dice.percent(65) {
        segments.extend(["namespaces", dice.mostly(NAMESPACES, ODD)]);
    }
    segments.push(dice.mostly(RESOURCES, ODD));
    if !is_collection {
        segments.push(dice.mostly(NAMES, ODD));
        segments.extend(dice.several(0..=2, |dice| dice.mostly(SUBRESOURCES, ODD)));
    }
    segments
}

fn query(dice: &mut Dice) -> String {
    let mut query = String::new();
    for pair in dice.several(1..=4, parameter) {
        if !query.is_empty() {
            query += dice.mostly(&["&"], &[";", "&&", "&;", "?"]);
        }
        query += &pair;
    }
    query
}

fn parameter(dice: &mut Dice) -> String {
    let (key, value) = match dice.below(12) {
        0..5 => ("fieldSelector", field_selector(dice)),
        5..8 => ("labelSelector", label_selector(dice)),
        8..10 => ("watch", dice.pick(WATCH_VALUES).to_owned()),
        10 => (dice.pick(&["limit", "timeoutSeconds"]), dice.pick(NUMBERS).to_owned()),
        _ => (dice.pick(OTHER_KEYS), dice.mostly(WATCH_VALUES, ODD).to_owned()),
    };
    let (key, value) = (encoded(dice, key, ""), encoded(dice, &value, "=,!()/*"));
    match dice.below(100) {
        0..3 => key,
        3..5 => format!("{key}={value}{}", dice.pick(BAD_ESCAPES)),
        5..7 => format!("{key}={value}{}", dice.pick(NOT_UTF8)),
        7..40 => format!("{key}={}", value.replace("%20", "+")),
        _ => format!("{key}={value}"),
    }
}

fn field_selector(dice: &mut Dice) -> String {
    let term = |dice: &mut Dice| {
        if dice.percent(12) {
            return dice.several(0..=4, |dice| dice.pick(FIELD_PIECES)).concat();
        }
        let field = dice.mostly(&["metadata.name"], &["metadata.namespace", " metadata.name", ""]);
        [field, dice.mostly(&["=", "=="], &["!=", " = "]), dice.mostly(NAMES, ODD)].concat()
    };
    dice.several(1..=2, term).join(",")
}

fn label_selector(dice: &mut Dice) -> String {
    let requirement = |dice: &mut Dice| {
        let key = dice.mostly(LABEL_KEYS, BAD_LABEL_KEYS);
        match dice.below(12) {
            0 => format!("!{key}"),
            1 => format!("{key}={}", "v".repeat(62 + dice.below(3))),
            2..4 => format!("{key}{}", dice.several(1..=4, |dice| dice.pick(LABEL_PIECES)).concat()),
            4..6 => format!(
                "{key} in ({})",
                dice.several(1..=5, |dice| dice.pick(&["a", ",", ",", " "])).concat()
            ),
            _ => format!("{key}{}", dice.pick(LABEL_TESTS)),
        }
    };
    dice.several(1..=2, requirement).join(",")
}

/// Escapes what must be escaped, and at random what need not be.
fn encoded(dice: &mut Dice, text: &str, may_stay: &str) -> String {
    let needless = if dice.percent(8) { 40 } else { 0 };
    let one = |c: char| {
        let is_plain = c.is_ascii_alphanumeric() || "-._~".contains(c);
        let may_stay = may_stay.contains(c) || c.is_alphabetic();
        if (is_plain || (may_stay && dice.percent(50))) && !dice.percent(needless) {
            return c.to_string();
        }
        let escapes: String = c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect();
        if dice.percent(20) { escapes.to_lowercase() } else { escapes }
    };
    text.chars().map(one).collect()
}
