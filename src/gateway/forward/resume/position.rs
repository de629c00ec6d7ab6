//! A [`Position`] follows the events that a client has been given, and knows where a new watch would have to start.

use bytes::Bytes;

use super::event::{self, Facts, Kind};
use crate::base::model::{RequestInfo, query};

const NULL: &[u8] = b"null";

pub struct Position {
    state: State,
    /// This is the last version passed, or empty.
    version: String,
    wants_bookmarks: bool,
    /// A watch of one object has one initial event at most.
    is_of_one_object: bool,
    /// The upstream refused initial events with the bookmarks that we added, as it does on an older etcd.
    refuses_bookmarks: bool,
    /// Only a watch that asks for a table has this.
    columns: Option<Columns>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Initial events come in no order. Only a streaming list marks their end.
    Initial {
        is_marked: bool,
        has_begun: bool,
    },
    Ordered,
    /// An event has passed unread.
    Lost,
    /// The upstream has sent its last word.
    Failed {
        is_expiry: bool,
    },
}

/// The API server puts a table's columns in the first event of each watch, and the client needs them once.
#[derive(Default)]
struct Columns {
    /// A hidden bookmark came with these.
    owed: Option<Vec<u8>>,
    were_sent: bool,
    /// The first event of the upstream's current watch has been seen.
    were_received: bool,
}

/// A new watch starts from here.
#[derive(Clone, Debug, PartialEq)]
pub enum Start {
    AsAsked,
    WithoutBookmarks,
    After(String),
}

impl Position {
    pub fn new(info: &RequestInfo, asked: &str, may_be_table: bool) -> Self {
        let version = query::first(asked, "resourceVersion").filter(|it| it != "0").unwrap_or_default();
        let is_marked = query::flag(asked, "sendInitialEvents");
        let is_implied = version.is_empty() && query::first(asked, "sendInitialEvents").is_none();
        Self {
            state: if is_marked || is_implied {
                State::Initial { is_marked, has_begun: false }
            } else {
                State::Ordered
            },
            version: version.into_owned(),
            wants_bookmarks: query::flag(asked, "allowWatchBookmarks"),
            is_of_one_object: !info.name.is_empty()
                && (!info.namespace.is_empty() || info.is_for("", "nodes")),
            refuses_bookmarks: false,
            columns: may_be_table.then(Columns::default),
        }
    }

    /// Takes in the upstream's next event, and returns what the client is to get of it.
    pub fn pass(&mut self, event: Bytes, is_json: bool) -> Option<Bytes> {
        let Facts { kind, version } = Facts::of(&event, is_json);
        self.state = match (self.state, kind) {
            (State::Initial { has_begun: false, .. }, Kind::Error { is_expiry: false })
                if !self.wants_bookmarks && !self.refuses_bookmarks =>
            {
                self.refuses_bookmarks = true;
                return None;
            }
            (_, Kind::Error { is_expiry }) => State::Failed { is_expiry },
            (State::Initial { .. }, Kind::Bookmark { ends_initial_events: true }) => State::Ordered,
            (State::Initial { is_marked, .. }, _)
                if is_marked || (kind == Kind::Added && !self.is_of_one_object) =>
            {
                State::Initial { is_marked, has_begun: true }
            }
            (State::Initial { .. }, _) => State::Ordered,
            (state, _) => state,
        };
        self.version.clear();
        self.version.push_str(str::from_utf8(&version).ok().filter(|it| *it != "0").unwrap_or_default());
        let is_shown = self.wants_bookmarks || !matches!(kind, Kind::Bookmark { .. });
        match &mut self.columns {
            Some(columns) if is_json && !matches!(kind, Kind::Error { .. }) => columns.pass(event, is_shown),
            _ => is_shown.then_some(event),
        }
    }

    pub fn lose(&mut self) {
        self.state = State::Lost;
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed { .. })
    }

    pub fn has_expired(&self) -> bool {
        self.state == State::Failed { is_expiry: true }
    }

    /// Prepares for the events of a new watch, and returns where that must start, or why there can be none.
    pub fn restart(&mut self) -> Result<Start, &'static str> {
        self.columns.iter_mut().for_each(|columns| columns.were_received = false);
        match self.state {
            State::Initial { has_begun: false, .. } if self.refuses_bookmarks => Ok(Start::WithoutBookmarks),
            State::Initial { has_begun: false, .. } => Ok(Start::AsAsked),
            State::Initial { .. } => Err("its initial events were not known to be over"),
            State::Ordered if !self.version.is_empty() => Ok(Start::After(self.version.clone())),
            State::Ordered | State::Failed { .. } => Err("its version was not known"),
            State::Lost => Err("an event was too large to hold"),
        }
    }
}

impl Columns {
    fn pass(&mut self, event: Bytes, is_shown: bool) -> Option<Bytes> {
        let is_first = !std::mem::replace(&mut self.were_received, true);
        let place = (is_first || self.owed.is_some()).then(|| event::columns(&event)).flatten();
        let Some(place) = place else { return is_shown.then_some(event) };
        let own = &event[place.clone()];
        if !is_shown {
            if !self.were_sent && own != NULL {
                self.owed = Some(own.to_vec());
            }
            return None;
        }
        let owed = self.owed.take();
        let columns =
            if std::mem::replace(&mut self.were_sent, true) { NULL } else { owed.as_deref().unwrap_or(own) };
        Some([&event[..place.start], columns, &event[place.end..]].concat().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(position: &mut Position, kind: &str, object: &str) -> bool {
        position.pass(format!(r#"{{"type":"{kind}","object":{object}}}"#).into(), true).is_some()
    }

    #[test]
    fn one_objects_initial_events_end_with_the_first() {
        for (namespace, name, is_resumed) in [("a", "web", true), ("a", "", false), ("", "web", false)] {
            let pods = RequestInfo::resource("watch", "", "pods");
            let info = RequestInfo { namespace: namespace.into(), name: name.into(), ..pods };
            let mut position = Position::new(&info, "resourceVersion=0", false);
            assert!(passes(&mut position, "ADDED", r#"{"metadata":{"resourceVersion":"7"}}"#));
            assert_eq!(position.restart().ok(), is_resumed.then(|| Start::After("7".into())));
        }
    }

    #[test]
    fn an_error_that_our_own_bookmarks_may_have_caused_is_hidden_once() {
        let new = |asked| Position::new(&RequestInfo::default(), asked, false);
        let (mut position, error) = (new(""), r#"{"reason":"InternalError"}"#);
        assert!(!passes(&mut position, "ERROR", error));
        assert_eq!(position.restart(), Ok(Start::WithoutBookmarks));
        assert!(passes(&mut position, "ERROR", error) && position.has_failed());
        assert!(passes(&mut new("allowWatchBookmarks=true"), "ERROR", error));
        assert!(passes(&mut new(""), "ERROR", r#"{"reason":"Expired"}"#));
    }
}
