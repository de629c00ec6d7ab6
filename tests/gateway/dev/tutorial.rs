//! Follows docs/tutorial.md as a reader would, and compares what each command prints with the page.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;

use super::workspace::{Process, Workspace};

const PAGE: &str = include_str!("../../../docs/tutorial.md");
const README: &str = include_str!("../../../README.md");
const SHOWN_ADDRESS: &str = "127.0.0.1:8443";
const SHOWN_CHECKOUT: &str = "/home/you/propylon/";
/// These only read, so they may be repeated until what they show has caught up.
const READS: [&str; 4] = ["cat ", "kubectl get ", "kubectl auth ", "propylon recordings "];
const PATIENCE: Duration = Duration::from_secs(15);

/// The names of access requests and recordings, which the reader copies into later commands.
static NAMES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"sandbox-admin-[0-9a-f]{5}|\d{8}-\d{6}-[0-9a-f]{12}").unwrap());
static TIMES_AND_TOKEN_NAMES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z|\b\d+\.\ds\b|sha256~[\w-]{43}").unwrap());

pub fn follow(workspace: &Workspace, dev: &Process) {
    symlink(workspace.state(""), workspace.path("certs-dev")).unwrap();
    fs::create_dir_all(workspace.path("target/debug")).unwrap();
    symlink(crate::support::binary(), workspace.path("target/debug/propylon")).unwrap();
    fs::write(workspace.path("exports"), "").unwrap();
    let printed = dev.stdout();
    let address = printed.lines().next().unwrap().rsplit('/').next().unwrap();
    let checkout = format!("{}/", fs::canonicalize(workspace.path("")).unwrap().display());
    let run = |commands: &str| {
        let script = format!("cd -P \"$HOME\"; . ./exports; exec 2>&1\n{commands}export -p > exports");
        workspace.shell(&script).replace(address, SHOWN_ADDRESS).replace(&checkout, SHOWN_CHECKOUT)
    };

    let blocks = blocks_of(PAGE);
    assert!(blocks[0].1.ends_with("./scripts/dev\n"), "the caller stands in for the first block");
    let mut names = vec![(SHOWN_ADDRESS, address.to_owned())];
    for (index, &(language, text)) in blocks.iter().enumerate().skip(1) {
        match language {
            "sh" => {
                let next = blocks.get(index + 1).filter(|next| next.0 == "text");
                let shown = next.map_or("", |next| next.1);
                let commands = names.iter().fold(text.to_owned(), |all, (from, to)| all.replace(*from, to));
                let (is_read, start) = (READS.iter().any(|read| text.starts_with(*read)), Instant::now());
                let mut output = run(&commands);
                while is_read && steady(&output) != steady(shown) && start.elapsed() < PATIENCE {
                    output = run(&commands);
                }
                assert_eq!(steady(&output), steady(shown), "{commands}");
                let pairs = NAMES.find_iter(shown).zip(NAMES.find_iter(&output));
                names.extend(pairs.map(|(from, to)| (from.as_str(), to.as_str().to_owned())));
            }
            "text" => assert_eq!(blocks[index - 1].0, "sh", "no command prints {text}"),
            _ => assert_in_configuration(workspace, text),
        }
    }
}

fn assert_in_configuration(workspace: &Workspace, excerpt: &str) {
    let parse = |text: &str| serde_saphyr::from_str::<serde_json::Value>(text).unwrap();
    let whole = parse(&fs::read_to_string(workspace.state("gateway.yaml")).unwrap());
    for (key, shown) in parse(excerpt).as_object().unwrap() {
        assert_eq!(&whole[key.as_str()], shown, "{key}");
    }
}

/// Returns the language and the text of each fenced block.
fn blocks_of(page: &str) -> Vec<(&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

/// Returns the lines, less what differs from run to run.
fn steady(output: &str) -> Vec<String> {
    let output = NAMES.replace_all(output, "*");
    TIMES_AND_TOKEN_NAMES.replace_all(&output, "*").lines().map(|line| line.trim_end().to_owned()).collect()
}

#[test]
fn the_tour_in_the_readme_quotes_the_tutorial() {
    let tour = blocks_of(README).into_iter().filter(|block| block.0 == "console");
    let lines: Vec<&str> = tour.flat_map(|block| block.1.lines()).collect();
    assert!(!lines.is_empty());
    for line in lines {
        assert!(PAGE.lines().any(|it| it == line.trim_start_matches("$ ")), "not in the tutorial: {line}");
    }
}
