//! These tests write recordings into a folder as a gateway does, and then join, damage and search them.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::format::{Entry, Seal, chained, entry_path, new_name, segments_folder, segments_path};
use super::reader::{Reader, Verification};
use super::{Cast, Catalogue, Recording, join, search, verify};
use crate::base::model::recording::{Phase, Spec, Status};
use crate::gateway::archive::Archive;

type Segment<'s> = &'s [(char, &'s str)];

const THREE: &[Segment<'static>] = &[&[('r', "100x30"), ('o', "one")], &[('o', "two")], &[('o', "three")]];

pub fn hours_ago(hours: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(hours)
}

pub struct Store {
    pub archive: Arc<Archive>,
    folder: TempDir,
}

impl Default for Store {
    fn default() -> Self {
        let folder = TempDir::new().unwrap();
        Self { archive: Arc::new(Archive::in_folder(folder.path().into(), Arc::default())), folder }
    }
}

impl Store {
    /// The events of each segment come at as many seconds as is its number.
    pub async fn write(
        &self,
        started: Timestamp,
        writer: &str,
        segments: &[Segment<'_>],
        ended: Option<Timestamp>,
    ) -> String {
        let (name, command) = (new_name(started), vec!["bash".to_owned(), "-l".to_owned()]);
        let spec = Spec { started, user: "ann".into(), writer: writer.into(), command, ..Spec::default() };
        let spec = to_raw_value(&spec).unwrap();
        let mut hash = chained(&name, spec.get().as_bytes());
        for (segment, events) in (1..).zip(segments) {
            let lines: Vec<_> =
                events.iter().map(|(code, text)| json!([segment, code, text]).to_string()).collect();
            let lines = lines.join("\n") + "\n";
            hash = chained(&hash, lines.as_bytes());
            let seal = json!(Seal { segment, sha256: hash.clone() });
            self.put(&segments_path(&name, segment, segment), &format!("{lines}{seal}\n")).await;
        }
        let status =
            Status { phase: Phase::Complete, ended, segments: segments.len() as u32, ..Status::default() };
        let status = ended.map(|_| to_raw_value(&status).unwrap());
        let sha256 = status.as_ref().map(|status| chained(&hash, status.get().as_bytes()));
        self.put(&entry_path(&name), &serde_json::to_string(&Entry { spec, status, sha256 }).unwrap()).await;
        name
    }

    async fn finished(&self, segments: &[Segment<'_>]) -> String {
        self.write(hours_ago(1), "", segments, Some(hours_ago(0))).await
    }

    pub async fn put(&self, path: &str, text: &str) {
        self.archive.put(path, text.to_owned().into()).await.unwrap();
    }

    pub fn has(&self, path: &str) -> bool {
        self.folder.path().join(path).exists()
    }

    pub fn age(&self, path: &str, hours: i64) {
        let file = std::fs::File::options().write(true).open(self.folder.path().join(path)).unwrap();
        file.set_modified(hours_ago(hours).into()).unwrap();
    }

    pub async fn objects(&self, name: &str) -> Vec<String> {
        self.archive.list(&segments_folder(name)).await.unwrap().into_iter().map(|it| it.name).collect()
    }

    fn text(&self, path: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(path)).unwrap()
    }

    async fn read(&self, name: &str) -> Recording {
        Recording::read(&self.archive, name).await.unwrap().unwrap()
    }

    async fn verify(&self, name: &str) -> Verification {
        verify(self.archive.clone(), self.read(name).await).await.unwrap()
    }

    async fn cast(&self, name: &str) -> Vec<Value> {
        let (mut cast, mut bytes) = (Cast::new(self.archive.clone(), self.read(name).await), Vec::new());
        while let Some(chunk) = cast.chunk().await.unwrap() {
            bytes.extend(chunk);
        }
        String::from_utf8(bytes).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

#[tokio::test]
async fn a_recording_reads_the_same_before_during_and_after_a_join() {
    let store = Store::default();
    let name = store.finished(&[THREE[1]; 20]).await;
    let (before, part) = (store.cast(&name).await, store.text(&segments_path(&name, 2, 2)));
    assert_eq!((before.len(), &before[0]["width"]), (21, &json!(80)));

    // The objects that this reader has listed, and not yet fetched, go away.
    let mut reader = Reader::new(store.archive.clone(), store.read(&name).await);
    let mut count = reader.piece().await.unwrap().iter().count();
    join(&store.archive, &name).await.unwrap();
    while reader.piece().await.unwrap().is_some() {
        count += 1;
    }
    assert_eq!((count, reader.problem), (20, None));

    // A join that died has left a part behind.
    store.put(&segments_path(&name, 2, 2), &part).await;
    assert_eq!(store.cast(&name).await, before);
    join(&store.archive, &name).await.unwrap();
    assert_eq!(store.objects(&name).await, ["00000001-00000020.jsonl"]);
    let verified = store.verify(&name).await;
    assert_eq!((verified.is_intact, verified.segments), (true, 20));
    assert_eq!(Some(verified.sha256), store.read(&name).await.sha256);

    let large = "x".repeat(3 << 19);
    let segment: Segment<'_> = &[('o', large.as_str())];
    let name = store.finished(&[segment; 3]).await;
    join(&store.archive, &name).await.unwrap();
    assert_eq!(store.objects(&name).await, ["00000001-00000002.jsonl", "00000003-00000003.jsonl"]);
}

#[tokio::test]
async fn each_kind_of_damage_is_named_and_marked() {
    let store = Store::default();
    for (damage, expected) in [
        ("byte", "segment 2 does not match"),
        ("garbage", "segment 2 does not match"),
        ("removed", "segment 2 is missing"),
        ("tail", "segment 3 is missing"),
        ("swapped", "segment 2 does not match"),
        ("extra", "segment 4 comes after"),
        ("far extra", "segment 9 comes after"),
        ("appended", "segment 3 has something added"),
        ("joined tail", "segment 3 is missing"),
        ("spec", "segment 1 does not match"),
        ("status", "the entry does not match"),
        ("hash", "the entry does not match"),
        ("copied", "segment 1 does not match"),
    ] {
        let mut name = store.finished(THREE).await;
        let [entry, first, second, third, fourth, ninth] = [0, 1, 2, 3, 4, 9]
            .map(|number| if number == 0 { entry_path(&name) } else { segments_path(&name, number, number) });
        let [stored, one, two, three] = [&entry, &first, &second, &third].map(|path| store.text(path));
        match damage {
            "byte" => store.put(&second, &two.replace("two", "tw0")).await,
            "garbage" => store.put(&second, &two.replace("two", "t\"o")).await,
            "removed" => store.archive.delete(&second).await.unwrap(),
            "tail" => store.archive.delete(&third).await.unwrap(),
            "swapped" => {
                store.put(&second, &three).await;
                store.put(&third, &two).await;
            }
            "extra" => store.put(&fourth, &three).await,
            "far extra" => store.put(&ninth, &three).await,
            "appended" => store.put(&third, &format!("{three}[4,\"o\",\"more\"]\n")).await,
            "joined tail" => store.put(&segments_path(&name, 1, 3), &format!("{one}{two}")).await,
            "spec" => store.put(&entry, &stored.replace("\"ann\"", "\"bob\"")).await,
            "status" => store.put(&entry, &stored.replace("\"size\":0", "\"size\":1")).await,
            "hash" => store.put(&entry, &stored.replace("sha256", "other")).await,
            _ => {
                name = new_name(hours_ago(1));
                store.put(&entry_path(&name), &stored).await;
                store.put(&segments_path(&name, 1, 3), &format!("{one}{two}{three}")).await;
            }
        }
        let verified = store.verify(&name).await;
        assert!(!verified.is_intact && verified.problem.unwrap().starts_with(expected), "{damage}");
        let is_marker = |line: &Value| line[1] == "m" && line[2].as_str().unwrap().contains(expected);
        assert!(store.cast(&name).await.iter().any(is_marker), "{damage}");
    }
    let name = store.finished(&[]).await;
    assert!(store.verify(&name).await.is_intact);
    store.put(&entry_path(&name), "{").await;
    assert!(!store.verify(&name).await.is_intact);
    assert!(Recording::read(&store.archive, "../writers/a").await.unwrap().is_none());
}

#[tokio::test]
async fn an_unfinished_recording_is_cut_once_its_writer_is_silent() {
    let store = Store::default();
    let cut = store.write(hours_ago(50), "dead", THREE, None).await;
    let running = store.write(hours_ago(2), "alive", THREE, None).await;
    let complete = store.finished(THREE).await;
    store.put("writers/alive", "").await;
    let catalogue = Catalogue::new(store.archive.clone());
    let list = async |since: i64, until: i64| {
        let listing = catalogue.list(hours_ago(since)..=hours_ago(until), &|_| true).await.unwrap();
        listing.recordings.into_iter().map(|it| (it.name, it.status.phase)).collect::<Vec<_>>()
    };
    let all = [(complete, Phase::Complete), (running, Phase::Running), (cut.clone(), Phase::Cut)];
    assert_eq!(list(99, 0).await, all);
    assert_eq!(list(49, 0).await, all[..2]);
    assert_eq!(list(99, 3).await, all[2..]);

    let cast = store.cast(&cut).await;
    assert_eq!((&cast[0]["width"], &cast[5][0]), (&json!(100), &json!(3.0)));
    assert!(cast[5][2].as_str().unwrap().starts_with("the recording is cut"));
    assert!(store.verify(&cut).await.is_intact);
}

#[tokio::test]
async fn a_search_sees_lines_as_a_terminal_shows_them() {
    let store = Store::default();
    let many = "many\n".repeat(30);
    let long = format!("{}far{}\n", ".".repeat(2047), ".".repeat(5000));
    let name = store
        .finished(&[
            &[('o', "$ "), ('o', "\x1b]0;title\x07\x1bPhidden\x1b\\")],
            &[
                ('i', "r"),
                ('o', "r"),
                ('i', "n"),
                ('o', "n"),
                ('i', "\x7f"),
                ('o', "\x08\x1b[K"),
                ('o', "\x1b[3"),
            ],
            &[('o', "1mm -"), ('i', "m -RF\r"), ('o', "RF\x1b[0m\r\n")],
            &[('o', "shown\rlater\r\n\x1b]open\nÜber\n"), ('o', long.as_str()), ('o', many.as_str())],
            &[('r', "10x5"), ('o', "$ echo wra \rpped")],
        ])
        .await;
    let find = async |sought: &str| {
        let found = search(store.archive.clone(), store.read(&name).await, sought).await.unwrap();
        found.matches.iter().map(|it| format!("{} {}", it.seconds, it.line)).collect::<Vec<_>>()
    };
    assert_eq!(find("rm -rf").await, ["2 $ rm -RF", "2 rm -RF"]);
    for (sought, line) in [("bash -l", "0 bash -l"), ("shown", "4 shown"), ("über", "4 Über")] {
        assert_eq!(find(sought).await, [line]);
    }
    assert_eq!(find("wrapped").await, ["5 $ echo wrapped"]);
    for (sought, count) in [("title", 0), ("hidden", 0), ("31m", 0), ("far", 1), ("many", 20)] {
        assert_eq!(find(sought).await.len(), count, "{sought}");
    }
}
