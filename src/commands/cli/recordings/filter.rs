//! A recorded program chose its output, so only what draws is let through to the viewer's terminal. Each
//! sequence is parsed and written anew, and none is left unfinished for a later event to complete.

use vte::{Params, Parser, Perform};

use crate::base::model::steers_display;
use crate::commands::cli::remote::printable;

/// This resets the attributes and the character sets.
const PLAIN: &str = "\x1b[0m\x1b(B\x1b)B\x0f";
/// This resets insertion, wrapping, the cursor, and the scrolling region, which alone would move the cursor.
const USUAL_MODES: &str = "\x1b[4l\x1b[?7h\x1b[?25h\x1b7\x1b[r\x1b8";
const ALTERNATE_SCREENS: [u16; 3] = [47, 1047, 1049];
/// These are wrapping, the cursor's visibility, and its saved place.
const OTHER_MODES: [u16; 3] = [7, 25, 1048];

#[derive(Clone, Copy, PartialEq)]
pub enum Viewer {
    File,
    /// A terminal shows what was written to a terminal.
    Terminal,
    /// A terminal shows what was written to a pipe.
    TerminalOfPipe,
}

pub struct Filter {
    parser: Parser,
    screen: Screen,
}

struct Screen {
    viewer: Viewer,
    shown: String,
    /// This is the last character shown, apart from sequences.
    last: char,
    /// The alternate screen was entered by this mode.
    alternate: Option<u16>,
}

impl Filter {
    pub fn new(viewer: Viewer) -> Self {
        let screen = Screen { viewer, shown: String::new(), last: '\n', alternate: None };
        Self { parser: Parser::new(), screen }
    }

    pub fn output(&mut self, text: &str) -> String {
        self.parser.advance(&mut self.screen, text.as_bytes());
        std::mem::take(&mut self.screen.shown)
    }

    /// Puts a marker on a line of its own, where no attribute can hide it.
    pub fn marker(&mut self, text: &str) -> String {
        let (plain, end) = if self.screen.viewer == Viewer::File { ("", "\n") } else { (PLAIN, "\r\n") };
        let start = if std::mem::replace(&mut self.screen.last, '\n') == '\n' { "" } else { end };
        format!("{plain}{start}[{}]{end}", printable(text))
    }

    /// Undoes all that the recording may have set.
    pub fn finish(self) -> String {
        let Screen { viewer, last, alternate, .. } = self.screen;
        if viewer == Viewer::File {
            return String::new();
        }
        let leave = alternate.map(|mode| format!("\x1b[?{mode}l")).unwrap_or_default();
        format!("{leave}{USUAL_MODES}{PLAIN}{}", if last == '\n' { "" } else { "\r\n" })
    }
}

impl Screen {
    fn set_mode(&mut self, mode: u16, action: char) {
        if ALTERNATE_SCREENS.contains(&mode) {
            self.alternate = (action == 'h').then_some(mode);
        } else if !OTHER_MODES.contains(&mode) {
            return;
        }
        self.shown += &format!("\x1b[?{mode}{action}");
    }
}

/// The methods for OSC and DCS are left as they are, and do nothing.
impl Perform for Screen {
    fn print(&mut self, c: char) {
        if !steers_display(c) {
            self.shown.push(c);
            self.last = c;
        }
    }

    fn execute(&mut self, byte: u8) {
        let is_bare_line_feed = byte == b'\n' && self.last != '\r';
        match (byte, self.viewer) {
            // The program meant one line down, and the viewer's driver would add a carriage return.
            (_, Viewer::Terminal) if is_bare_line_feed => self.shown += "\x1bD",
            (_, Viewer::TerminalOfPipe) if is_bare_line_feed => self.shown += "\r\n",
            // The last two shift between the character sets.
            (b'\r' | b'\n' | b'\t' | 0x08 | 0x0e | 0x0f, _) => self.shown.push(char::from(byte)),
            _ => return,
        }
        self.last = char::from(byte);
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], is_overlong: bool, action: char) {
        if is_overlong {
            return;
        }
        let numbers: Vec<u16> = params.iter().flatten().copied().collect();
        let written = match (intermediates, action, numbers.as_slice()) {
            ([b'?'], 'h' | 'l', modes) => {
                for mode in modes {
                    self.set_mode(*mode, action);
                }
                return;
            }
            ([], 'm', _) => {
                let group = |group: &[u16]| group.iter().map(u16::to_string).collect::<Vec<_>>().join(":");
                params.iter().map(group).collect::<Vec<_>>().join(";")
            }
            // With more numbers, T tracks the mouse. With 3, J would erase the viewer's own history.
            ([], '@' | 'A'..='G' | 'I' | 'K'..='M' | 'P' | 'S' | 'T' | 'X' | 'Z', [_])
            | ([], '`' | 'a' | 'b' | 'd' | 'e', [_])
            | ([], 'H' | 'f' | 'r', [_] | [_, _])
            | ([], 'J', [0..=2])
            | ([], 's' | 'u', [0])
            | ([], 'h' | 'l', [4]) => {
                // The parser gives zero for a number that was left out.
                let word = |number: &u16| if *number == 0 { String::new() } else { number.to_string() };
                numbers.iter().map(word).collect::<Vec<_>>().join(";")
            }
            _ => return,
        };
        self.shown += &format!("\x1b[{written}{action}");
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _is_overlong: bool, byte: u8) {
        match (intermediates, byte) {
            ([], b'7' | b'8' | b'D' | b'E' | b'M') | ([b'(' | b')'], b'0' | b'B') => {
                self.shown.push('\x1b');
                self.shown.extend(intermediates.iter().copied().chain([byte]).map(char::from));
            }
            // A full reset would also take the viewer's own settings and history.
            ([], b'c') => self.shown += &format!("{USUAL_MODES}{PLAIN}\x1b[H\x1b[2J"),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Filters `text`, and checks that splitting it into two events anywhere changes nothing.
    fn shown(viewer: Viewer, text: &str) -> String {
        let whole = Filter::new(viewer).output(text);
        for (index, _) in text.char_indices() {
            let mut filter = Filter::new(viewer);
            let parts = [filter.output(&text[..index]), filter.output(&text[index..])];
            assert_eq!(parts.concat(), whole, "{text:?} at {index}");
        }
        whole
    }

    #[test]
    fn what_draws_passes() {
        for text in [
            "zoë 世界\t\x08\r\n",
            "\x1b[1;31mred\x1b[0m\x1b[38;2;0;0;255m\x1b[4:3m",
            "\x1b[H\x1b[2J\x1b[K\x1b[3;7H\x1b[2A\x1b[;5r\x1b[2L\x1b[P\x1b[4h\x1b[s\x1b[u",
            "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b7\x1b8\x1bM\x1b(0\x0elqk\x0f\x1b(B",
        ] {
            assert_eq!(shown(Viewer::File, text), text);
        }
    }

    #[test]
    fn nothing_else_passes() {
        let strings = "\x1b]52;c;aGk=\x07 \x1b]0;title\x1b\\ \x1b]8;;https://a.test\x07 \x1bP$qm\x1b\\ \
            \x1b_Ga=q\x1b\\ \x1b^pm\x1b\\ \x1bXsos\x1b\\";
        let queries = "\x1b[6n \x1b[c \x1b[>c \x1b[>q \x1b[?u \x1b[?25$p \x1b[x \x1bZ \x05";
        let actions = "\x1b[21t \x1b[8;1;1t \x1b[5i \x1b[3J \x1b[1;1;1;1;1T \x1b[!p \x07 \x1b#8";
        let modes = "\x1b[?1000h \x1b[?1004h \x1b[?2004h \x1b[?1h \x1b[?3h \x1b[2h \x1b[>4;2m \x1b[>1u \x1b=";
        let characters = "\u{9b} \u{9d} \u{90} \x7f \0 \u{202e}";
        for text in [strings, queries, actions, modes, characters].into_iter().flat_map(|it| it.split(' ')) {
            assert_eq!(shown(Viewer::Terminal, &format!("a{text}b")), "ab", "{text:?}");
        }
        assert_eq!(shown(Viewer::File, "\x1b[?1000;25;2004h"), "\x1b[?25h");
        assert_eq!(shown(Viewer::File, "\x1b\x05[6\rn"), "\r");
    }

    #[test]
    fn a_bare_line_feed_keeps_its_meaning() {
        assert_eq!(shown(Viewer::File, "a\nb\r\n"), "a\nb\r\n");
        assert_eq!(shown(Viewer::TerminalOfPipe, "a\nb\r\n"), "a\r\nb\r\n");
        assert_eq!(shown(Viewer::Terminal, "a\nb\r\n"), "a\x1bDb\r\n");
    }

    #[test]
    fn a_marker_has_its_own_line_and_the_terminal_is_restored() {
        let mut filter = Filter::new(Viewer::File);
        filter.output("a\x1b]0;");
        assert_eq!(filter.marker("cut\x1b"), "\n[cut\\u{1b}]\n");
        assert_eq!(filter.finish(), "");
        let mut filter = Filter::new(Viewer::Terminal);
        filter.output("\x1b[?1049h\x1b[8m");
        assert_eq!(filter.finish(), format!("\x1b[?1049l{USUAL_MODES}{PLAIN}"));
    }
}
