//! Every relative link in the manual leads to a file, and to a heading in it if it names one.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// Returns a page without its fenced code, where `#` starts no heading and brackets make no link.
fn prose(page: &Path) -> String {
    static FENCED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?ms)^ *```.*?^ *```").unwrap());
    FENCED.replace_all(&std::fs::read_to_string(page).unwrap(), "").into_owned()
}

/// Returns the anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> BTreeSet<String> {
    static DROPPED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^#+ |\]\([^)]*\)|[^\w -]").unwrap());
    let mut anchors = BTreeSet::new();
    for heading in prose(page).lines().filter(|line| line.starts_with('#')) {
        let plain = DROPPED.replace_all(heading, "").to_lowercase().replace(' ', "-");
        let (mut anchor, mut repeats) = (plain.clone(), 0);
        while !anchors.insert(anchor) {
            repeats += 1;
            anchor = format!("{plain}-{repeats}");
        }
    }
    anchors
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let link = Regex::new(r#"(?:\]\(|\b(?:src|href)=")([^\s)"]+)"#).unwrap();
    let docs = walkdir::WalkDir::new(root.join("docs")).into_iter().map(|entry| entry.unwrap().into_path());
    let pages = docs.filter(|file| file.extension().is_some_and(|it| it == "md"));
    let mut broken = Vec::new();
    for page in pages.chain(["README.md", "CONTRIBUTING.md"].map(|name| root.join(name))) {
        let text = prose(&page);
        for (_, [target]) in link.captures_iter(&text).map(|found| found.extract()) {
            let (name, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = if name.is_empty() { page.clone() } else { page.parent().unwrap().join(name) };
            let resolves = || file.exists() && (anchor.is_empty() || anchors(&file).contains(anchor));
            if !name.contains(':') && !resolves() {
                broken.push(format!("{}: {target}", page.strip_prefix(root).unwrap().display()));
            }
        }
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}
