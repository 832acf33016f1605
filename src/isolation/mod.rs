//! Keeping what runs in one of coyard's worktrees away from the repository's other checkouts.
//!
//! A command that found the user's code would test that, and not the worktree's.

mod cargo;
mod programs;
mod python;
mod redirect;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use self::redirect::Redirect;
use crate::contract::{Context, Environment, Error, OsText, Result};
use crate::platform::files;

/// Changes `env` for a command in `directory`, if that is in a worktree that coyard made.
pub fn confine(env: &mut Environment, directory: &Path) -> Result<()> {
    let Some(redirect) = Redirect::into_worktree_of(directory, env) else { return Ok(()) };
    python::confine(env, &redirect)?;
    redirect.variables(env).into_iter().for_each(|(name, value)| env.set(name, value));
    programs::confine(env, &redirect).cannot("give the worktree its own programs")?;
    cargo::confine(env, &redirect, directory).cannot("give the worktree its own Cargo target directory")
}

/// The names of the variables that lead from the worktree of `directory` into another checkout.
pub fn leaking_variables(env: &Environment, directory: &Path) -> Vec<String> {
    let Some(redirect) = Redirect::into_worktree_of(directory, env) else { return Vec::new() };
    let mut names =
        BTreeSet::from_iter(redirect.variables(env).into_iter().map(|(name, _)| name.to_string()));
    names.retain(|name| !["PWD", "OLDPWD", "_"].contains(&name.as_str()));
    if env.get("VIRTUAL_ENV").is_some_and(|it| python::editable_install(it.path(), &redirect).is_some()) {
        names.insert("VIRTUAL_ENV".to_owned());
    }
    names.into_iter().collect()
}

/// Redirects what was copied to `tops`: links, the files themselves, and the paths that a virtualenv records.
pub fn confine_copies(env: &Environment, directory: &Path, tops: &[PathBuf]) -> Result<()> {
    let Some(redirect) = Redirect::into_worktree_of(directory, env) else { return Ok(()) };
    let confine = |top: &PathBuf| redirect.file(top).and_then(|()| confine_tree(&redirect, top));
    tops.iter().try_for_each(confine).cannot("redirect the copied files")
}

fn confine_tree(redirect: &Redirect, path: &Path) -> std::io::Result<()> {
    if let Ok(target) = fs::read_link(path) {
        let Some(own) = redirect.path(&path.with_file_name(target)) else { return Ok(()) };
        return fs::remove_file(path).and_then(|()| symlink(own, path));
    }
    python::files_with_paths(path).try_for_each(|file| redirect.file(&file))?;
    let is_plain_file = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|it| it.is_file());
    files::entries(path)
        .filter(|it| !is_plain_file(it))
        .try_for_each(|entry| confine_tree(redirect, &entry.path()))
}

/// One of `links` that leads into another checkout.
pub fn leaking_link<'a>(env: &Environment, directory: &Path, links: &'a [PathBuf]) -> Option<&'a PathBuf> {
    let redirect = Redirect::into_worktree_of(directory, env)?;
    links.iter().find(|link| redirect.path(&redirect.worktree.root.join(link)).is_some())
}

/// Refuses what cannot be redirected: one of `texts` that names another checkout, and a copy of the project's code that
/// was installed from one.
pub fn check(env: &Environment, directory: &Path, texts: &[OsText]) -> Result<()> {
    let Some(redirect) = Redirect::into_worktree_of(directory, env) else { return Ok(()) };
    if let Some(text) = texts.iter().find(|it| redirect.text(it.bytes()).is_some()) {
        let text = crate::contract::text::clip(&text.lossy(), 200);
        return Err(Error::conflict(format!("`{text}` names a place in your checkout; use a relative path")));
    }
    let mut confined = env.clone();
    confine(&mut confined, directory)?;
    python::check_installed_copies(&confined, &redirect)
}

fn search_path(env: &Environment) -> Vec<PathBuf> {
    env.get("PATH").map(|it| std::env::split_paths(&it.0).collect()).unwrap_or_default()
}

fn set_search_path(
    env: &mut Environment,
    directories: impl IntoIterator<Item = PathBuf>,
) -> std::io::Result<()> {
    std::env::join_paths(directories).map(|path| env.set("PATH", path)).map_err(std::io::Error::other)
}

/// Makes a directory that git ignores.
fn create_ignored(directory: &Path) -> std::io::Result<()> {
    fs::create_dir_all(directory).and_then(|()| fs::write(directory.join(".gitignore"), "*\n"))
}
