//! Rewriting paths in the repository's other checkouts as their counterparts in one worktree.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::contract::{Environment, OsText};
use crate::git::Checkout;
use crate::platform::home::canonical;

/// What ends a path in a list, a command line or a program's source.
const SEPARATORS: &[u8] = b" \t\r\n:;,=\"'()";

pub struct Redirect {
    pub worktree: Checkout,
    /// The roots of the other checkouts, innermost first.
    others: Vec<PathBuf>,
    /// These may be inside another checkout without being part of it.
    own: [PathBuf; 2],
}

impl Redirect {
    /// `None` unless `directory` is in a worktree that coyard made.
    pub fn into_worktree_of(directory: &Path, env: &Environment) -> Option<Self> {
        let worktree = directory.ancestors().filter_map(Checkout::at).find(Checkout::is_made_by_coyard)?;
        let mut others = worktree.other_roots();
        // A repository of dotfiles holds everything else too.
        others.retain(|root| env.get("HOME").is_none_or(|home| !canonical(home.path()).starts_with(root)));
        others.sort_by_key(|root| std::cmp::Reverse(root.as_os_str().len()));
        Some(Self { own: [worktree.root.clone(), worktree.common_dir()], worktree, others })
    }

    /// The counterpart of `path`, if that leads into another checkout.
    pub fn path(&self, path: &Path) -> Option<PathBuf> {
        let real = Some(canonical(path)).filter(|it| !self.own.iter().any(|own| it.starts_with(own)))?;
        let inner = self.others.iter().find_map(|root| real.strip_prefix(root).ok())?;
        Some(self.worktree.root.iter().chain(inner).collect())
    }

    /// `None` if no path in it leads into another checkout.
    pub fn text(&self, text: &[u8]) -> Option<Vec<u8>> {
        let (mut changed, mut rest) = (Vec::new(), text);
        // A path starts at the first `/` of a word, as in `-I/src`, or at the last of several, as in `file:///src`.
        while let Some(start) = rest.windows(2).position(|pair| pair[0] == b'/' && pair[1] != b'/') {
            changed.extend(&rest[..start]);
            let (old, new) = self.leading_path(&rest[start..]);
            changed.extend(new.as_ref().map_or(old, OsText::bytes));
            rest = &rest[start + old.len()..];
        }
        changed.extend(rest);
        (changed != text).then_some(changed)
    }

    /// The path with which `text` starts, and what replaces it.
    fn leading_path<'a>(&self, text: &'a [u8]) -> (&'a [u8], Option<OsText>) {
        // A root may hold separators.
        let roots = self.own.iter().chain(&self.others).map(|root| root.as_os_str().as_encoded_bytes());
        let known = roots.filter(|root| text.starts_with(root)).map(<[u8]>::len).max().unwrap_or(0);
        let end = text[known..].iter().position(|byte| SEPARATORS.contains(byte));
        let old = &text[..end.map_or(text.len(), |end| known + end)];
        let path = OsText::from_bytes(old);
        // Its last part may be a link that leads out again, as a virtualenv's `python` does.
        let by_parent = || Some(self.path(path.path().parent()?)?.join(path.path().file_name()?));
        let new = self.path(path.path()).or_else(by_parent);
        (old, new.map(|it| if old.ends_with(b"/") { it.join("") } else { it }.into()))
    }

    /// The variables that lead into another checkout, with their new values.
    pub fn variables(&self, env: &Environment) -> Vec<(OsText, OsText)> {
        let users = env.iter().filter(|(name, _)| !name.bytes().starts_with(b"COYARD_"));
        users
            .filter_map(|(name, value)| Some((name.clone(), OsText::from_bytes(self.text(value.bytes())?))))
            .collect()
    }

    /// Rewrites a small text file in place.
    pub fn file(&self, path: &Path) -> io::Result<()> {
        if !path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() < 1 << 20) {
            return Ok(());
        }
        let text = Some(fs::read(path)?).filter(|it| !it.contains(&0)).and_then(|it| self.text(&it));
        let Some(text) = text else { return Ok(()) };
        // It may be read-only.
        let permissions = fs::metadata(path)?.permissions();
        fs::remove_file(path)?;
        io::Write::write_all(&mut crate::platform::files::private().open(path)?, &text)?;
        fs::set_permissions(path, permissions)
    }
}
