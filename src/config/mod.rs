//! The files that users write.

pub mod project;
pub mod providers;
pub mod settings;
pub mod source;
