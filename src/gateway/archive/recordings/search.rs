//! A search looks at each line as a terminal would show it, so that neither colours nor a corrected typing
//! mistake hide a command.

use std::sync::Arc;

use vte::{Params, Parser, Perform};

use super::cast::{Cast, events, size};
use super::entries::Recording;
use crate::base::model::{Refusal, steers_display};
use crate::gateway::archive::Archive;

pub const MAX_SOUGHT_CHARS: usize = 256;
const MAX_MATCHES: usize = 20;
/// A longer line is searched in parts that overlap.
const MAX_LINE_CHARS: usize = 2048;
/// A match is shown with this much of its line on each side.
const CONTEXT_CHARS: usize = 120;

pub struct Match {
    pub seconds: f64,
    pub line: String,
}

pub struct Findings {
    pub matches: Vec<Match>,
    /// The recording is damaged, so a match may be missing or false.
    pub problem: Option<String>,
}

/// Finds `sought`, in either case, in the recording's command, its output and its input.
pub async fn search(archive: Arc<Archive>, recording: Recording, sought: &str) -> Result<Findings, Refusal> {
    let [mut command, mut output, mut input] =
        [false, false, true].map(|is_input| Scanner::new(sought, is_input));
    command.feed(0.0, &recording.spec.command.join(" "));
    let (has_content, mut cast) = (recording.spec.kind.has_content(), Cast::new(archive, recording));
    while has_content && output.line.matches.len() + input.line.matches.len() < MAX_MATCHES {
        let Some(chunk) = cast.chunk().await? else { break };
        // A chunk takes long enough to hold up the other requests of this thread.
        let scan = tokio::task::spawn_blocking(move || {
            for (seconds, code, text) in events(&chunk) {
                match code {
                    'o' => output.feed(seconds, &text),
                    'i' => input.feed(seconds, &text.replace('\r', "\n")),
                    'r' => output.line.width = size(&text).map(|(columns, _)| columns.into()),
                    _ => {}
                }
            }
            (output, input)
        });
        (output, input) =
            scan.await.map_err(|error| Refusal::internal("the search failed").because(error))?;
    }
    let mut matches: Vec<Match> = [command, output, input].into_iter().flat_map(Scanner::finish).collect();
    matches.sort_by(|one, other| one.seconds.total_cmp(&other.seconds));
    matches.truncate(MAX_MATCHES);
    Ok(Findings { matches, problem: cast.problem().map(str::to_owned) })
}

/// A scanner follows one direction of a shell, across its events.
struct Scanner {
    parser: Box<Parser>,
    line: Line,
}

impl Scanner {
    fn new(sought: &str, is_input: bool) -> Self {
        let line = Line { sought: sought.chars().map(folded).collect(), is_input, ..Line::default() };
        Self { parser: Box::default(), line }
    }

    fn feed(&mut self, seconds: f64, text: &str) {
        self.line.seconds = seconds;
        for (index, part) in text.split('\n').enumerate() {
            if index > 0 {
                // CAN ends any open sequence, which could otherwise hide all that follows.
                self.parser.advance(&mut self.line, b"\x18\n");
            }
            self.parser.advance(&mut self.line, part.as_bytes());
        }
    }

    fn finish(mut self) -> Vec<Match> {
        self.line.look();
        self.line.matches
    }
}

/// One character stays one, so that a place in the folded line is a place in the line.
fn folded(c: char) -> char {
    if c == '\t' { ' ' } else { c.to_lowercase().next().unwrap_or(c) }
}

#[derive(Default)]
struct Line {
    sought: String,
    /// Keys insert and delete, whereas output overwrites and moves.
    is_input: bool,
    /// A line wraps after this many columns, if that is known.
    width: Option<usize>,
    seconds: f64,
    /// Each character has the time at which it came.
    cells: Vec<(char, f64)>,
    cursor: usize,
    has_changed: bool,
    /// The last match is in this line, which gets no second one.
    has_matched: bool,
    matches: Vec<Match>,
}

impl Line {
    fn look(&mut self) {
        if !std::mem::take(&mut self.has_changed) || self.matches.len() >= MAX_MATCHES {
            return;
        }
        let text: String = self.cells.iter().map(|(c, _)| folded(*c)).collect();
        let Some((before, _)) = text.split_once(self.sought.as_str()) else { return };
        let at = before.chars().count();
        let shown = self.cells.iter().take(at + self.sought.chars().count() + CONTEXT_CHARS);
        let line: String = shown.skip(at.saturating_sub(CONTEXT_CHARS)).map(|(c, _)| *c).collect();
        let (line, seconds) = (line.trim_end().to_owned(), self.cells.get(at).map_or(0.0, |cell| cell.1));
        if !std::mem::replace(&mut self.has_matched, true) {
            self.matches.push(Match { seconds, line });
        } else if let Some(last) = self.matches.last_mut().filter(|last| line.starts_with(&last.line)) {
            last.line = line;
        }
    }

    fn end(&mut self) {
        self.look();
        self.cells.clear();
        (self.cursor, self.has_matched) = (0, false);
    }

    /// A shell that wraps a long command returns to the start of the row, and not to that of the command.
    fn row_start(&self) -> usize {
        self.width.map_or(0, |width| self.cursor.saturating_sub(1) / width * width)
    }

    fn delete(&mut self, count: usize) {
        let length = self.cells.len();
        self.cells.drain(self.cursor.min(length)..self.cursor.saturating_add(count).min(length));
        self.has_changed = true;
    }

    fn rub_out(&mut self, count: usize) {
        let count = count.min(self.cursor);
        self.cursor -= count;
        self.delete(count);
    }
}

impl Perform for Line {
    fn print(&mut self, c: char) {
        if c == '\x7f' && self.is_input {
            return self.rub_out(1);
        }
        if steers_display(c) {
            return;
        }
        if self.cells.len() < self.cursor {
            self.cells.resize(self.cursor, (' ', self.seconds));
        }
        if self.cells.len() >= MAX_LINE_CHARS {
            self.look();
            let dropped = self.cells.len() - MAX_SOUGHT_CHARS;
            self.cells.drain(..dropped);
            self.cursor = self.cursor.saturating_sub(dropped);
        }
        if self.is_input || self.cursor >= self.cells.len() {
            self.cells.insert(self.cursor, (c, self.seconds));
        } else {
            self.cells[self.cursor] = (c, self.seconds);
        }
        (self.cursor, self.has_changed) = (self.cursor + 1, true);
    }

    fn execute(&mut self, byte: u8) {
        match (byte, self.is_input) {
            (b'\n' | 0x0b | 0x0c, false) | (b'\n' | 0x03 | 0x04 | 0x15, true) => self.end(),
            (b'\t', _) => self.print(' '),
            // What is about to be overwritten was on the screen.
            (b'\r', _) => {
                self.look();
                self.cursor = self.row_start();
            }
            (0x08, false) => self.cursor = self.cursor.saturating_sub(1),
            (0x08, true) => self.rub_out(1),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, _intermediates: &[u8], _ignore: bool, action: char) {
        let given = params.iter().next().and_then(|param| param.first()).map_or(0, |it| usize::from(*it));
        let count = given.clamp(1, MAX_LINE_CHARS);
        match action {
            'C' => self.cursor = (self.cursor + count).min(MAX_LINE_CHARS),
            'D' => self.cursor = self.cursor.saturating_sub(count),
            _ if self.is_input => {}
            'G' => {
                self.look();
                self.cursor = (self.row_start() + count - 1).min(MAX_LINE_CHARS);
            }
            'P' => self.delete(count),
            '@' if self.cursor < self.cells.len() => {
                let rest = self.cells.split_off(self.cursor);
                self.cells.resize(self.cursor + count, (' ', self.seconds));
                self.cells.extend(rest);
                self.cells.truncate(MAX_LINE_CHARS);
            }
            'J' | 'K' if given == 0 => self.delete(usize::MAX),
            'A' | 'B' | 'E' | 'F' | 'H' | 'J' | 'K' | 'd' | 'f' => self.end(),
            _ => {}
        }
    }
}
