//! Reading a configuration file as editors save it, and pointing at the line where it is wrong.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::advice;
use crate::contract::{Code, Error, Result};
use crate::platform::files;

const LARGEST: u64 = 1 << 20;

pub struct Source {
    pub path: PathBuf,
    /// Without a byte-order mark, and with LF line endings.
    pub text: String,
}

impl Source {
    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            file => Self::new(path, file).map(Some),
        }
    }

    pub fn new(path: &Path, contents: io::Result<impl io::Read>) -> Result<Self> {
        let mut source = Self { path: path.to_owned(), text: String::new() };
        let bytes = contents.and_then(|it| files::read_bounded(it, LARGEST));
        let bytes = bytes.map_err(|error| source.fault(None, format!("cannot be read: {error}")))?;
        match String::from_utf8(files::plain_lines(&bytes)) {
            Ok(text) => source.text = text,
            Err(error) => {
                let at = error.utf8_error().valid_up_to();
                source.text = String::from_utf8_lossy(error.as_bytes()).into_owned();
                return Err(source.fault(Some(at..at), "this is not UTF-8; save the file as UTF-8"));
            }
        }
        Ok(source)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text)
            .map_err(|error| self.syntax_fault(error.span(), advice::explain(&error, &self.text)))
    }

    /// Like [`Self::fault`], and names a character on that line that is easily taken for another.
    pub fn syntax_fault(&self, span: Option<Range<usize>>, message: impl std::fmt::Display) -> Error {
        let line = span.as_ref().and_then(|span| {
            let start = self.text.get(..span.start)?.rfind('\n').map_or(0, |newline| newline + 1);
            self.text[start..].lines().next()
        });
        self.fault(span, format_args!("{message}{}", line.and_then(advice::lookalike).unwrap_or_default()))
    }

    /// An error about the bytes at `span`, or about the whole file.
    pub fn fault(&self, span: Option<Range<usize>>, message: impl std::fmt::Display) -> Error {
        let line =
            span.map(|span| 1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count());
        let place = line.map(|line| format!(":{line}")).unwrap_or_default();
        Error::new(Code::InvalidConfiguration, format!("{}{place}: {message}", self.path.display()))
            .with("file", self.path.to_string_lossy())
            .with("line", line)
    }
}
