//! Files that are built into the binary, by their path within their directory.

pub type Files = &'static [(&'static str, &'static [u8])];

pub const SCHEMAS: Files = include!(concat!(env!("OUT_DIR"), "/schemas.rs"));
pub const WEB: Files = include!(concat!(env!("OUT_DIR"), "/web.rs"));

pub fn find(files: Files, name: &str) -> Option<&'static [u8]> {
    files.iter().find(|(other, _)| *other == name).map(|(_, contents)| *contents)
}
