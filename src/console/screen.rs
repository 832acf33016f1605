//! Text for people: aligned, coloured on a terminal, and never carrying a stored escape sequence.

use std::io::{self, IsTerminal};

use crate::platform::stdio;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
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
    style: Style,
    shrink: Shrink,
}

/// How a table's column gives way when the terminal is too narrow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shrink {
    Never,
    CutEnd,
    /// For a path, whose end says most.
    CutStart,
    /// The column is left out, before others are cut past reading.
    Omit,
}

impl Shrink {
    pub fn on(self, cell: impl Into<Cell>) -> Cell {
        Cell { shrink: self, ..cell.into() }
    }
}

impl Style {
    pub fn on(self, text: impl AsRef<str>) -> Cell {
        Cell { text: escape_controls(text.as_ref()), style: self, shrink: Shrink::Never }
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Style::Plain.on(text)
    }
}

/// Spells out whatever a terminal would obey instead of showing.
pub fn escape_controls(text: &str) -> String {
    let reorders =
        |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}');
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\x1b' => escaped.push_str(r"\e"),
            _ if c.is_control() || reorders(c) => escaped.extend(c.escape_default()),
            _ => escaped.push(c),
        }
    }
    escaped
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

struct Column {
    index: usize,
    width: usize,
    shrink: Shrink,
}

impl Column {
    const GAP: usize = 2;
    const READABLE: usize = 20;
    const NARROWEST: usize = 7;

    fn can_be_cut(&self) -> bool {
        matches!(self.shrink, Shrink::CutEnd | Shrink::CutStart)
    }

    fn cut(&self, text: &str) -> String {
        let reversed = |text: &str| text.chars().rev().collect::<String>();
        match self.shrink {
            Shrink::CutStart => reversed(&fit(&reversed(text), self.width)),
            _ => fit(text, self.width),
        }
    }
}

/// Leaves out and narrows `columns` until they fit in `room`, or can give no more.
fn shrink(columns: &mut Vec<Column>, room: usize) {
    let overflows = |columns: &[Column], widest: usize| {
        let width = |it: &Column| if it.can_be_cut() { it.width.min(widest) } else { it.width };
        columns.iter().map(|it| width(it) + Column::GAP).sum::<usize>() > room + Column::GAP
    };
    while overflows(columns, Column::READABLE)
        && let Some(spare) = columns.iter().position(|it| it.shrink == Shrink::Omit)
    {
        columns.remove(spare);
    }
    let widest = (Column::NARROWEST..=room).rfind(|&widest| !overflows(columns, widest));
    for column in columns.iter_mut().filter(|it| it.can_be_cut()) {
        column.width = column.width.min(widest.unwrap_or(Column::NARROWEST));
    }
}

pub struct Screen {
    text: String,
    has_color: bool,
    is_terminal: bool,
    width: Option<usize>,
}

/// Whether `stream` is a terminal that can colour and redraw.
pub fn supports_ansi(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").unwrap_or_default() != "dumb"
}

impl Screen {
    pub fn for_stdout() -> Self {
        let is_terminal = io::stdout().is_terminal();
        let has_color =
            supports_ansi(&io::stdout()) && std::env::var_os("NO_COLOR").unwrap_or_default().is_empty();
        Self { text: String::new(), has_color, is_terminal, width: stdio::terminal_width(&io::stdout()) }
    }

    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    pub fn into_text(self) -> String {
        self.text
    }

    fn put(&mut self, cell: &Cell) {
        let code = match cell.style {
            _ if !self.has_color => None,
            Style::Plain => None,
            Style::Bold => Some(1),
            Style::Dim => Some(2),
            Style::Bad => Some(31),
            Style::Good => Some(32),
            Style::Warn => Some(33),
            Style::Busy => Some(36),
        };
        match code {
            Some(code) => self.text += &format!("\x1b[{code}m{}\x1b[0m", cell.text),
            None => self.text += &cell.text,
        }
    }

    pub fn line(&mut self, text: impl Into<Cell>) {
        self.spans([text.into()]);
    }

    /// One line in several style.
    pub fn spans(&mut self, cells: impl IntoIterator<Item = Cell>) {
        cells.into_iter().for_each(|cell| self.put(&cell));
        self.text.push('\n');
    }

    /// Text of several lines, each after `indent`. Tabs are kept.
    pub fn paragraph(&mut self, indent: &str, text: &str) {
        for line in text.lines() {
            self.text += &format!(
                "{indent}{}\n",
                line.split('\t').map(escape_controls).collect::<Vec<_>>().join("\t")
            );
        }
    }

    /// Names beside their values, which are never cut. A row without a value is left out.
    pub fn fields(&mut self, rows: impl IntoIterator<Item = (&'static str, Option<Cell>)>) {
        let rows: Vec<_> = rows.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let widest = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        rows.into_iter()
            .for_each(|(name, value)| self.spans([Style::Dim.on(format!("{name:widest$}  ")), value]));
    }

    /// Aligned columns, under `headings` unless there are none. A column with nothing in it is left out, and on a
    /// terminal the others give way as their cells' [`Shrink`] allows. The last can always be cut.
    pub fn table(&mut self, headings: &[&str], rows: impl IntoIterator<Item = Vec<Cell>>) {
        let mut rows: Vec<Vec<Cell>> = rows.into_iter().collect();
        let cells = |rows: &[Vec<Cell>], column: usize| -> usize {
            rows.iter().filter_map(|row| row.get(column)).map(|cell| width(&cell.text)).max().unwrap_or(0)
        };
        let count = rows.iter().map(Vec::len).max().unwrap_or(0);
        let column = |index: usize| {
            let least = if index + 1 == count { Shrink::CutEnd } else { Shrink::Never };
            let shrink =
                rows.iter().filter_map(|row| row.get(index)).fold(least, |most, it| most.max(it.shrink));
            let heading = headings.get(index).map_or(0, |heading| heading.len());
            Some(cells(&rows, index)).filter(|&width| width > 0).map(|width| Column {
                index,
                width: width.max(heading),
                shrink,
            })
        };
        let mut columns: Vec<Column> = (0..count).filter_map(column).collect();
        self.width.inspect(|&room| shrink(&mut columns, room));
        if !headings.is_empty() && !rows.is_empty() {
            rows.insert(0, headings.iter().map(|heading| Style::Dim.on(heading)).collect());
        }
        for row in &rows {
            let (mut column_start, mut written) = (0, 0);
            for column in &columns {
                if let Some(cell) = row.get(column.index).filter(|cell| !cell.text.is_empty()) {
                    let cell = Cell { text: column.cut(&cell.text), ..*cell };
                    self.text += &" ".repeat(column_start - written);
                    self.put(&cell);
                    written = column_start + width(&cell.text);
                }
                column_start += column.width + Column::GAP;
            }
            self.text.push('\n');
        }
    }
}
