//! Text for people: aligned, coloured on a terminal, and never carrying a stored escape sequence.

use std::io::{self, IsTerminal};

use crate::platform::stdio;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Dim,
    Bold,
    Good,
    Bad,
    Warn,
    Busy,
}

/// A piece of text that is safe to print.
#[derive(Debug, Clone)]
pub struct Cell {
    text: String,
    tone: Tone,
}

impl Tone {
    pub fn on(self, text: impl AsRef<str>) -> Cell {
        Cell { text: tame(text.as_ref()), tone: self }
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Tone::Plain.on(text)
    }
}

/// Spells out whatever a terminal would obey instead of showing.
pub fn tame(text: &str) -> String {
    let reorders =
        |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}');
    let mut tamed = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\x1b' => tamed.push_str(r"\e"),
            _ if c.is_control() || reorders(c) => tamed.extend(c.escape_default()),
            _ => tamed.push(c),
        }
    }
    tamed
}

/// The columns that a character takes: none for combining marks, and two for East Asian scripts and emoji.
fn columns(c: char) -> usize {
    match u32::from(c) {
        0x300..=0x36F | 0x200B..=0x200F | 0xFE00..=0xFE0F => 0,
        0x1100..=0x115F | 0x2E80..=0xA4CF | 0xAC00..=0xD7A3 | 0xF900..=0xFAFF | 0xFF00..=0xFF60 => 2,
        0x1F300..=0x1FAFF | 0x20000..=0x3FFFD => 2,
        _ => 1,
    }
}

fn width(text: &str) -> usize {
    text.chars().map(columns).sum()
}

/// Cuts `text` to `room` columns.
pub fn fit(text: &str, room: usize) -> String {
    if width(text) <= room {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |&c: &char| {
        used += columns(c);
        used < room
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

pub struct Screen {
    text: String,
    has_color: bool,
    is_terminal: bool,
    width: Option<usize>,
}

impl Screen {
    pub fn for_stdout() -> Self {
        let is_terminal = io::stdout().is_terminal();
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        let has_color = is_terminal && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb";
        Self { text: String::new(), has_color, is_terminal, width: stdio::terminal_width(&io::stdout()) }
    }

    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    pub fn into_text(self) -> String {
        self.text
    }

    fn put(&mut self, cell: &Cell) {
        let code = match cell.tone {
            _ if !self.has_color => None,
            Tone::Plain => None,
            Tone::Bold => Some(1),
            Tone::Dim => Some(2),
            Tone::Bad => Some(31),
            Tone::Good => Some(32),
            Tone::Warn => Some(33),
            Tone::Busy => Some(36),
        };
        match code {
            Some(code) => self.text += &format!("\x1b[{code}m{}\x1b[0m", cell.text),
            None => self.text += &cell.text,
        }
    }

    pub fn line(&mut self, text: impl Into<Cell>) {
        self.spans([text.into()]);
    }

    /// One line in several tones.
    pub fn spans(&mut self, cells: impl IntoIterator<Item = Cell>) {
        cells.into_iter().for_each(|cell| self.put(&cell));
        self.text.push('\n');
    }

    /// Text of several lines, each after `indent`. Tabs are kept.
    pub fn paragraph(&mut self, indent: &str, text: &str) {
        for line in text.lines() {
            self.text += &format!("{indent}{}\n", line.split('\t').map(tame).collect::<Vec<_>>().join("\t"));
        }
    }

    /// Names beside their values, which are never cut. A row without a value is left out.
    pub fn fields(&mut self, rows: impl IntoIterator<Item = (&'static str, Option<Cell>)>) {
        let rows: Vec<_> = rows.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let widest = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        rows.into_iter()
            .for_each(|(name, value)| self.spans([Tone::Dim.on(format!("{name:widest$}  ")), value]));
    }

    /// Aligned columns, under `headings` unless there are none. A column with nothing in it is left out, and on a
    /// terminal the last is cut to fit.
    pub fn table(&mut self, headings: &[&str], rows: impl IntoIterator<Item = Vec<Cell>>) {
        let mut rows: Vec<Vec<Cell>> = rows.into_iter().collect();
        let cells = |rows: &[Vec<Cell>], column: usize| -> usize {
            rows.iter().filter_map(|row| row.get(column)).map(|cell| width(&cell.text)).max().unwrap_or(0)
        };
        let count = rows.iter().map(Vec::len).max().unwrap_or(0);
        let shown: Vec<usize> = (0..count).filter(|&column| cells(&rows, column) > 0).collect();
        if !headings.is_empty() && !rows.is_empty() {
            rows.insert(0, headings.iter().map(|heading| Tone::Dim.on(heading)).collect());
        }
        let widths: Vec<usize> = shown.iter().map(|&column| cells(&rows, column)).collect();
        for row in &rows {
            let (mut column_start, mut written) = (0, 0);
            for (&column, column_width) in shown.iter().zip(&widths) {
                if let Some(cell) = row.get(column).filter(|cell| !cell.text.is_empty()) {
                    let limit = self.width.filter(|_| Some(&column) == shown.last());
                    let room = limit.map_or(usize::MAX, |limit| limit.saturating_sub(column_start).max(20));
                    self.text += &" ".repeat(column_start - written);
                    self.put(&Cell { text: fit(&cell.text, room), tone: cell.tone });
                    written = column_start + width(&cell.text);
                }
                column_start += column_width + 2;
            }
            self.text.push('\n');
        }
    }
}
