//! Programs on `PATH` that are links into another checkout, as `npm link` and `pipx install -e` make.

use std::path::Path;
use std::{fs, io};

use super::{Redirect, python, search_path, set_search_path};
use crate::contract::Environment;
use crate::contract::page::fingerprint;
use crate::platform::files;
use crate::platform::home::canonical;

/// Only packages put links in these, and they are large.
const SYSTEM: &[&str] = &["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/nix"];

/// Puts a directory of redirected links before each one that has such links.
pub fn confine(env: &mut Environment, redirect: &Redirect) -> io::Result<()> {
    let (mut path, mut has_changed) = (Vec::new(), false);
    for directory in search_path(env) {
        let name = format!("bin-{:016x}", fingerprint(directory.as_os_str().as_encoded_bytes()));
        let own = redirect.worktree.scratch_directory().join(name);
        let is_users = directory.is_absolute() && !SYSTEM.iter().any(|it| directory.starts_with(it));
        if is_users && redirect_links(&directory, &own, redirect)? && !path.contains(&own) {
            path.push(own);
            has_changed = true;
        }
        path.push(directory);
    }
    if has_changed { set_search_path(env, path) } else { Ok(()) }
}

fn redirect_links(directory: &Path, own: &Path, redirect: &Redirect) -> io::Result<bool> {
    let mut has_any = false;
    for link in files::entries(directory).filter(|it| it.file_type().is_ok_and(|it| it.is_symlink())) {
        let program = canonical(&link.path());
        // An overlay's own links lead to the original virtualenv's binaries.
        let is_dependency = || program.ancestors().nth(2).is_some_and(python::is_virtualenv);
        let counterpart = match redirect.path(&program) {
            _ if directory.parent().is_some_and(python::is_virtualenv) => None,
            Some(counterpart) if !is_dependency() => Some(counterpart),
            _ => python::redirect_program(&program, redirect)?,
        };
        if let Some(counterpart) = counterpart {
            fs::create_dir_all(own)?;
            python::link(&counterpart, &own.join(link.file_name()))?;
            has_any = true;
        }
    }
    Ok(has_any)
}
