//! Text files that are built into the binary, by their path within their directory.

pub const SCHEMAS: Files = include!(concat!(env!("OUT_DIR"), "/schemas.rs"));
pub const WEB: Files = include!(concat!(env!("OUT_DIR"), "/web.rs"));

/// Each file's name, and its text in pieces.
pub struct Files(&'static [(&'static str, &'static [&'static str])]);

impl Files {
    pub fn names(&self) -> Vec<&'static str> {
        self.0.iter().map(|&(name, _)| name).collect()
    }

    pub fn find(&self, name: &str) -> Option<String> {
        self.0.iter().find(|&&(other, _)| other == name).map(|(_, pieces)| pieces.concat())
    }
}
