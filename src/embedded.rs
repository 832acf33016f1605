//! Text files that are built into the binary, by their path within their directory.

use std::sync::OnceLock;

pub static SCHEMAS: Files = include!(concat!(env!("OUT_DIR"), "/schemas.rs"));
pub static WEB: Files = include!(concat!(env!("OUT_DIR"), "/web.rs"));

pub struct Files {
    /// Each distinct line, once.
    text: &'static str,
    lines: OnceLock<Vec<&'static str>>,
    /// Each file's name, and the numbers of its lines.
    files: &'static [(&'static str, &'static [u16])],
}

impl Files {
    pub fn names(&self) -> Vec<&'static str> {
        self.files.iter().map(|&(name, _)| name).collect()
    }

    pub fn find(&self, name: &str) -> Option<String> {
        let (_, numbers) = self.files.iter().find(|&&(other, _)| other == name)?;
        let lines = self.lines.get_or_init(|| self.text.split_inclusive('\n').collect());
        numbers.iter().map(|&number| lines.get(usize::from(number)).copied()).collect()
    }
}
