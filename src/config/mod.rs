//! The files that users write.

mod advice;
pub mod backlog;
pub mod project;
pub mod providers;
pub mod settings;
pub mod source;
