//! The operating system. This is the only module with `unsafe` code or `cfg(target_os)`.

#![allow(unsafe_code)]

pub mod attributes;
pub mod background;
pub mod channel;
pub mod confinement;
pub mod directory;
pub mod endpoint;
pub mod files;
pub mod home;
pub mod inspect;
pub mod manager;
pub mod peer;
pub mod pipes;
pub mod poll;
pub mod process;
pub mod service;
pub mod signals;
pub mod socket;
pub mod spawn;
pub mod stdio;
pub mod terminal;
pub mod threads;
pub mod tree;

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;

use std::io;

/// Turns a system call's -1 into its error.
fn checked<T: PartialEq + From<i8>>(returned: T) -> io::Result<T> {
    if returned == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(returned) }
}

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}
