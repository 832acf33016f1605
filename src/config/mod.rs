//! The files that users write.

pub mod settings;
pub mod source;
