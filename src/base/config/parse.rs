//! Serde stops at the first fault. This parser goes on, so that an operator sees all of them at once.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use serde_path_to_error::Segment;

use super::lines::Lines;
use super::wording::wrong_type;
use super::{Faults, File, Source, nearest};

/// Nobody reads more. The limit also bounds the work on a file that is not a configuration at all.
const MAX_SYNTAX_FAULTS: usize = 100;

/// Reads a file, after which `faults` knows its lines. `needed` names the keys that it cannot do without.
pub(super) fn file<T: DeserializeOwned>(path: &Path, needed: &str, faults: &mut Faults) -> Option<T> {
    let file = Source::file("", path.to_owned()).read(faults)?;
    let text = file.text(faults)?;
    faults.locate_by(Lines::of(&text));
    leniently(&file, needed, faults)
}

/// Parses `file`, and on each fault discards the value at fault and tries again.
fn leniently<T: DeserializeOwned>(file: &File, needed: &str, faults: &mut Faults) -> Option<T> {
    let mut tree: Value = file.yaml(faults)?;
    if !tree.is_object() {
        file.fault(faults, format!("expected a YAML mapping with at least {needed}"));
        return None;
    }
    let mut previous = String::new();
    for _ in 0..MAX_SYNTAX_FAULTS {
        let error = match serde_path_to_error::deserialize(&tree) {
            Ok(parsed) => return Some(parsed),
            Err(error) => error,
        };
        let field = error.path().to_string();
        let path: Vec<&Segment> = error.path().iter().collect();
        discard(&mut tree, &path, field == previous)?;
        faults.add(&field, describe(&error.inner().to_string()));
        faults.mute(field.clone());
        previous = field;
    }
    None
}

/// A list's item is blanked rather than removed, so that its neighbours keep their indexes.
fn discard(tree: &mut Value, path: &[&Segment], blanked_before: bool) -> Option<()> {
    let (last, parents) = path.split_last()?;
    let parent = parents.iter().try_fold(tree, |node, segment| match segment {
        Segment::Seq { index } => node.get_mut(*index),
        Segment::Map { key } => node.get_mut(key),
        Segment::Enum { .. } | Segment::Unknown => None,
    })?;
    match last {
        Segment::Map { key } => drop(parent.as_object_mut()?.shift_remove(key)),
        Segment::Seq { index } => {
            *parent.get_mut(*index)? = if blanked_before { json!("") } else { json!({}) }
        }
        Segment::Enum { .. } | Segment::Unknown => return None,
    }
    Some(())
}

/// Rewords serde's messages, such as "unknown field `a`, expected one of `b`, `c`".
pub fn describe(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let (first, known) = (quoted.next().unwrap_or_default(), quoted.collect::<Vec<_>>());
    let starts = |start| message.starts_with(start);
    match message.rsplit_once(", expected ") {
        _ if starts("unknown field") => format!("unknown key{}", nearest(first, &known)),
        _ if starts("unknown variant") => format!("unknown variant `{first}`{}", nearest(first, &known)),
        _ if starts("missing field") => format!("the key `{first}` is missing; add it"),
        Some((_, expected)) if starts("invalid type") || starts("invalid value") => wrong_type(expected),
        _ => message.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::config::Config;

    fn faults_of(text: impl AsRef<[u8]>) -> Vec<String> {
        let mut faults = Faults::default();
        leniently::<Config>(&File::of(text), "", &mut faults);
        faults.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn every_fault_is_reported_with_its_path() {
        let faults = faults_of(
            "serving: {certFil: a, bindAddress: 7}\nstore: {etcd: {urls: [a, [b], c, 4]}}\nadmision: {}",
        );
        let fields: Vec<&str> = faults.iter().filter_map(|fault| fault.split(':').next()).collect();
        assert_eq!(
            fields,
            [
                "serving.certFil",
                "serving.bindAddress",
                "store.etcd.urls[1]",
                "store.etcd.urls[3]",
                "admision"
            ]
        );
        assert_eq!(faults[0], "serving.certFil: unknown key; did you mean `certFile`?");
    }

    #[test]
    fn a_bare_recording_key_is_not_taken_for_off() {
        assert_eq!(
            faults_of("recording:"),
            ["recording: has no value; write `recording: {}`, or remove the key"]
        );
        assert_eq!(faults_of("recording: {}"), [""; 0]);
    }

    #[test]
    fn files_as_windows_saves_them_parse() {
        let text = "\u{feff}serving:\r\n  certFile: a\r\n";
        assert_eq!(faults_of(text), [""; 0]);
        assert_eq!(faults_of(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), [""; 0]);
    }

    #[test]
    fn other_encodings_and_repeated_keys_are_named() {
        assert!(faults_of(b"serving: {}\n# caf\xe9\n")[0].contains("line 2: this is not UTF-8"));
        assert!(faults_of("serving: {}\nserving: {}\n")[0].contains("duplicate"));
    }
}
