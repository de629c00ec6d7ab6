//! A request target is read exactly as Go's `net/url` reads it, since the API server's reading decides.

use std::borrow::Cow;
use std::str::Utf8Chunk;

use percent_encoding::percent_decode_str;

use super::secret::TOKEN_PREFIX;

const ACCESS_TOKEN: &str = "access_token";

/// Decodes percent escapes, or returns `None` if one is malformed.
pub fn unescape(text: &str) -> Option<Cow<'_, str>> {
    let is_escape =
        |rest: &str| rest.as_bytes().get(..2).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit));
    if !text.contains('%') {
        return Some(Cow::Borrowed(text));
    }
    text.split('%').skip(1).all(is_escape).then(|| {
        percent_decode_str(text).decode_utf8().unwrap_or_else(|_| {
            Cow::Owned(with_stray_bytes_replaced(&percent_decode_str(text).collect::<Vec<_>>()))
        })
    })
}

/// Go puts a U+FFFD for each byte that is not UTF-8, where Rust puts one for a whole cut character.
fn with_stray_bytes_replaced(bytes: &[u8]) -> String {
    let replaced = |chunk: Utf8Chunk| chunk.valid().to_owned() + &"\u{fffd}".repeat(chunk.invalid().len());
    bytes.utf8_chunks().map(replaced).collect()
}

fn unescape_component(text: &str) -> Option<Cow<'_, str>> {
    if text.contains('+') {
        unescape(&text.replace('+', " ")).map(|decoded| Cow::Owned(decoded.into_owned()))
    } else {
        unescape(text)
    }
}

/// Yields the parameters in order. A pair with a `;` or a malformed escape is ignored whole.
pub fn pairs(query: &str) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    query.split('&').filter(|pair| !pair.is_empty() && !pair.contains(';')).filter_map(|pair| {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Some((unescape_component(key)?, unescape_component(value)?))
    })
}

pub fn first<'q>(query: &'q str, key: &str) -> Option<Cow<'q, str>> {
    pairs(query).find(|(name, _)| name == key).map(|(_, value)| value)
}

/// Reads a boolean as the API server does, to which even an empty value is true.
pub fn flag(query: &str, key: &str) -> bool {
    first(query, key).is_some_and(|value| !is_false(&value))
}

/// The API server's decoder folds case by Unicode, in which a long s is an s.
pub fn is_false(value: &str) -> bool {
    value == "0" || value.replace('ſ', "s").eq_ignore_ascii_case("false")
}

pub fn is_dry_run(query: &str) -> bool {
    first(query, "dryRun").is_some_and(|value| value == "All")
}

/// Returns the query for a dry run of the same write. It keeps only what shapes the result: Go ignores a
/// query with too many parameters whole, and the dry run would then be a real write.
pub fn for_dry_run(query: &str) -> String {
    let kept = ["fieldManager", "fieldValidation", "force"]
        .into_iter()
        .filter_map(|key| query.split('&').find(|pair| first(pair, key).is_some()));
    ["dryRun=All"].into_iter().chain(kept).collect::<Vec<_>>().join("&")
}

pub fn access_token(query: &str) -> Option<Cow<'_, str>> {
    first(query, ACCESS_TOKEN)
}

/// Removes every pair that anyone might read as `access_token`, and keeps the rest of the target byte for
/// byte. Only this form may be forwarded or logged.
pub fn without_access_token(target: &str) -> Cow<'_, str> {
    match target.split_once('?') {
        Some((path, query)) if query.split('&').any(names_access_token) => {
            let kept: Vec<&str> = query.split('&').filter(|pair| !names_access_token(pair)).collect();
            Cow::Owned(if kept.is_empty() { path.to_owned() } else { format!("{path}?{}", kept.join("&")) })
        }
        _ => Cow::Borrowed(target),
    }
}

/// Makes a target fit to be logged or audited. Besides `access_token`, it hides an unhashed token that `oc
/// logout` puts in the path, the whole query of a sign-in, which holds codes, and what is sought in recordings.
pub fn redacted(target: &str) -> Cow<'_, str> {
    let target = target.split('?').next().filter(|path| path.starts_with("/oauth/")).unwrap_or(target);
    without_secret_values(
        token_collection(target).map_or_else(
            || without_access_token(target),
            |collection| format!("{collection}/REDACTED").into(),
        ),
    )
}

fn without_secret_values(target: Cow<'_, str>) -> Cow<'_, str> {
    let Some((path, query)) = target.split_once('?') else { return target };
    let replacement = |pair: &str| {
        // A sign-in comes back to the console, at whatever path that has, with its code in the query.
        if pair.starts_with("code=sha256") {
            return Some("code=REDACTED");
        }
        let is_search = percent_decode_str(pair.split('=').next()?).eq("search".bytes());
        (is_search && may_search_recordings(path)).then_some("search=REDACTED")
    };
    if query.split('&').all(|pair| replacement(pair).is_none()) {
        return target;
    }
    let pairs: Vec<&str> = query.split('&').map(|pair| replacement(pair).unwrap_or(pair)).collect();
    format!("{path}?{}", pairs.join("&")).into()
}

/// People search recordings for leaked passwords. Any path outside the APIs may be the console's.
fn may_search_recordings(path: &str) -> bool {
    let path = percent_decode_str(path).decode_utf8_lossy();
    let has = |wanted: &str| path.split('/').any(|segment| segment == wanted);
    has("recordings") || !(has("api") || has("apis"))
}

/// Says whether [`redacted`] hides a token in this target's path. Nothing that names the object may then be
/// logged either.
pub fn is_redacted(target: &str) -> bool {
    token_collection(target).is_some()
}

/// Returns the path up to the resource, if what follows may be a token. Only the resource's own position
/// counts, or a caller could blank their audit events by naming an object after it.
fn token_collection(target: &str) -> Option<String> {
    let path = percent_decode_str(target.split('?').next()?).decode_utf8_lossy();
    let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).take(8).collect();
    let (["apis", _, _, rest @ ..] | ["oapi", _, rest @ ..]) = &segments[..] else { return None };
    let (["watch" | "proxy", rest @ ..] | rest) = rest;
    let (["namespaces", _, rest @ ..] | rest) = rest;
    match rest {
        ["oauthaccesstokens" | "useroauthaccesstokens", name, ..] if !name.starts_with(TOKEN_PREFIX) => {
            Some(format!("/{}", segments[..=segments.len() - rest.len()].join("/")))
        }
        _ => None,
    }
}

/// This matches more than what authenticates, since a token in a mistyped parameter is still a secret.
fn names_access_token(pair: &str) -> bool {
    pair.split([';', '?']).any(|part| {
        let key = percent_decode_str(part.split('=').next().unwrap_or_default()).decode_utf8_lossy();
        let key = key.split(['=', '[']).next().unwrap_or_default();
        key.trim_matches(|c: char| c == '+' || c.is_whitespace()).eq_ignore_ascii_case(ACCESS_TOKEN)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_hidden_wherever_it_stands_in_the_query() {
        assert_eq!(redacted("/console/?code=sha256~a&state=b"), "/console/?code=REDACTED&state=b");
        assert_eq!(redacted("/console/?x=1&code=sha256%7Ea"), "/console/?x=1&code=REDACTED");
    }

    #[test]
    fn what_is_sought_in_recordings_is_hidden() {
        for path in
            ["/clusters/a/apis/access.propylon.internal/v1/r%65cordings", "/console/recordings", "/ui/"]
        {
            for pair in ["search=S", "%73earch=S%zz;S"] {
                assert_eq!(
                    redacted(&format!("{path}?a=1&{pair}&b")),
                    format!("{path}?a=1&search=REDACTED&b")
                );
            }
        }
        let proxied = "/api/v1/namespaces/a/services/b/proxy/?search=kept";
        assert_eq!(redacted(proxied), proxied);
    }

    #[test]
    fn pairs_that_go_ignores_are_ignored() {
        let parsed: Vec<_> = pairs("a=1;b=2&c=%zz&d=x+y%2B&&e").collect();
        assert_eq!(parsed, [("d".into(), "x y+".into()), ("e".into(), "".into())]);
    }

    #[test]
    fn each_byte_of_a_cut_character_is_replaced() {
        assert_eq!(unescape("a%E6%97/%FF%C3%A9").unwrap(), "a\u{fffd}\u{fffd}/\u{fffd}é");
    }

    #[test]
    fn a_token_in_the_path_is_not_logged() {
        let tokens = "/apis/oauth.openshift.io/v1/oauthaccesstokens";
        assert_eq!(redacted(&format!("{tokens}/S?access_token=S")), format!("{tokens}/REDACTED"));
        for collection in
            ["/oapi/v1/watch/oauthaccesstokens", "/apis/g/v1/watch/namespaces/a/useroauthaccesstokens"]
        {
            assert_eq!(redacted(&format!("{collection}//S/more")), format!("{collection}/REDACTED"));
        }
        for innocent in [
            &format!("{tokens}/sha256~name"),
            "/api/v1/namespaces/a/pods/oauthaccesstokens/exec?command=sh",
            "/api/v1/pods?x=oauthaccesstokens/REDACTED",
        ] {
            assert!(redacted(innocent) == innocent && !is_redacted(innocent), "{innocent}");
        }
    }

    #[test]
    fn every_spelling_of_access_token_is_removed_and_nothing_else_changes() {
        for spelling in [
            "access_token=S",
            "access%5Ftoken=S",
            "%61ccess_token=S%zz",
            "ACCESS_TOKEN=S",
            "x=1;access_token=S",
            "x=1?access_token=S",
            "+access_token=S",
            "access_token%3DS",
            "access_token[]=S",
            "access_token=S&access_token=S",
        ] {
            assert_eq!(
                without_access_token(&format!("/p?a=%2f+&{spelling}&&a=;")),
                "/p?a=%2f+&&a=;",
                "{spelling}"
            );
            assert_eq!(without_access_token(&format!("/p?{spelling}")), "/p", "{spelling}");
        }
        assert_eq!(
            without_access_token("/p?my_access_token=1&q=access_token"),
            "/p?my_access_token=1&q=access_token"
        );
    }
}
