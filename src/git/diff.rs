//! What differs between a commit and another, or a worktree's files.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::command::{Git, pathspec};
use super::{Checkout, Result, Runner, branch_ref};
use crate::contract::OsText;
use crate::contract::git::{FileChange, FileStatus};

pub struct Comparison {
    checkout: Checkout,
    pub from: String,
    /// There is none if it leads to the worktree's files.
    pub to: Option<String>,
    /// A copy of the index that lists the worktree's new files too.
    index: Option<PathBuf>,
}

pub struct Patch {
    pub text: String,
    pub is_truncated: bool,
}

impl Checkout {
    /// The commit after which the work at `tip` is its own. What `base` has dropped since `start` is not its own, nor is
    /// what has been published on `base`.
    pub fn fork_point(
        &self,
        run: &mut dyn Runner,
        tip: &str,
        base: &str,
        start: Option<&str>,
    ) -> Result<String> {
        let published = self.published_part(run, tip, base)?;
        let found = self.git(["merge-base", tip, &branch_ref(base)]).args(start).args(published).text(run);
        found.or_else(|error| start.map(str::to_owned).ok_or(error))
    }

    /// The file at `path` in each of `revisions`. Links within a commit are followed.
    pub fn read_file<const N: usize>(
        &self,
        run: &mut dyn Runner,
        revisions: [&str; N],
        path: &Path,
    ) -> Result<[Option<Vec<u8>>; N]> {
        let name =
            |revision: &str| [revision.as_bytes(), b":", path.as_os_str().as_encoded_bytes(), b"\n"].concat();
        let batch = self.git(["cat-file", "--batch=%(objecttype) %(objectsize)", "--follow-symlinks"]);
        let output = batch.stdin(revisions.map(name).concat()).output(run)?;
        let mut rest = &output[..];
        // Each answer is a line that ends in `missing`, or else `TYPE SIZE` and then that many bytes and a newline.
        let mut next = || {
            let (header, after) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')?);
            rest = &after[1..];
            let (kind, size) = str::from_utf8(header).ok()?.rsplit_once(' ')?;
            let (contents, after) = rest.split_at_checked(size.parse().ok()?)?;
            rest = after.get(1..)?;
            (kind == "blob").then(|| contents.to_vec())
        };
        Ok(revisions.map(|_| next()))
    }
}

impl Comparison {
    pub fn of_commits(checkout: Checkout, from: String, to: String) -> Self {
        Self { checkout, from, to: Some(to), index: None }
    }

    /// It leaves out untracked files at or below `ignored`. `index` is a free path for a temporary file.
    pub fn with_files(
        run: &mut dyn Runner,
        checkout: Checkout,
        from: String,
        ignored: &[OsText],
        index: PathBuf,
    ) -> Result<Self> {
        let comparison = Self { checkout, from, to: None, index: Some(index.clone()) };
        comparison.checkout.copy_index(&index)?;
        let add = comparison.checkout.git(["add", "--all", "--intent-to-add", "--", "."]);
        let add = add.args(ignored.iter().map(|path| pathspec("exclude,", path.path())));
        // It fails on an excluded file that git ignores, and on a nested repository, having added the rest.
        add.with_index(&index).without_hooks().succeeds(run)?;
        Ok(comparison)
    }

    /// Its options override the user's settings for colour, external tools and submodules.
    fn diff(&self, options: &[&str]) -> Git<'_> {
        let diff =
            self.checkout.git(["diff", "--no-color", "--no-ext-diff", "--no-textconv", "--find-renames"]);
        let diff = diff.args(["--ignore-submodules=none", "--submodule=short"]).args(options);
        let diff = diff.args([&self.from]).args(&self.to).args(["--"]).settings(["core.quotePath=false"]);
        self.index.iter().fold(diff, |diff, index| diff.with_index(index).without_hooks())
    }

    pub fn is_empty(&self, run: &mut dyn Runner) -> Result<bool> {
        self.diff(&["--quiet"]).succeeds(run)
    }

    /// At most `limit` bytes of the patch for `paths`, or with none for every file.
    pub fn patch(&self, run: &mut dyn Runner, paths: &[&OsText], limit: usize) -> Result<Patch> {
        let diff = self.diff(&["--src-prefix=a/", "--dst-prefix=b/"]);
        let mut bytes =
            diff.args(paths.iter().map(|it| pathspec("", it.path()))).limit(limit + 1).output(run)?;
        let is_truncated = bytes.len() > limit;
        bytes.truncate(limit);
        Ok(Patch { text: String::from_utf8_lossy(&bytes).into_owned(), is_truncated })
    }

    pub fn files(&self, run: &mut dyn Runner) -> Result<Vec<FileChange>> {
        let records: Vec<OsText> = self.diff(&["--raw", "--numstat", "-z"]).records(run)?;
        let (mut records, mut files, mut counts) = (records.into_iter(), Vec::new(), HashMap::new());
        while let Some(record) = records.next() {
            match record.bytes() {
                [b':', raw @ ..] => files.extend(parse_raw(&String::from_utf8_lossy(raw), &mut records)),
                numstat => counts.extend(parse_numstat(numstat, &mut records)),
            }
        }
        for file in &mut files {
            (file.added, file.removed) = counts.get(&file.path).copied().unwrap_or((Some(0), Some(0)));
        }
        Ok(files)
    }

    /// One file's contents before and after.
    pub fn versions(&self, run: &mut dyn Runner, path: &Path) -> Result<[Option<Vec<u8>>; 2]> {
        if let Some(to) = &self.to {
            return self.checkout.read_file(run, [&self.from, to], path);
        }
        let ([before], file) =
            (self.checkout.read_file(run, [&self.from], path)?, self.checkout.root.join(path));
        Ok([before, file.is_file().then(|| fs::read(file).ok()).flatten()])
    }
}

/// `MODE MODE OBJECT OBJECT STATUS`, followed by a record for each path.
fn parse_raw(raw: &str, records: &mut impl Iterator<Item = OsText>) -> Option<FileChange> {
    let [old_mode, new_mode, _, _, letter] = Vec::from_iter(raw.split(' '))[..] else { return None };
    let status = match letter.chars().next()? {
        'A' => FileStatus::Added,
        'D' => FileStatus::Deleted,
        'R' => FileStatus::Renamed,
        'T' => FileStatus::TypeChanged,
        _ => FileStatus::Modified,
    };
    let old_path = if status == FileStatus::Renamed { records.next() } else { None };
    let [old_mode, new_mode] = [old_mode, new_mode].map(|mode| (mode != "000000").then(|| mode.to_owned()));
    Some(FileChange {
        path: records.next()?,
        old_path,
        status,
        old_mode,
        new_mode,
        added: None,
        removed: None,
    })
}

type Counts = (Option<u64>, Option<u64>);

/// `ADDED<tab>REMOVED<tab>PATH`. For a rename, the path is empty and two records follow.
fn parse_numstat(line: &[u8], records: &mut impl Iterator<Item = OsText>) -> Option<(OsText, Counts)> {
    let [added, removed, path] = Vec::from_iter(line.splitn(3, |&byte| byte == b'\t'))[..] else {
        return None;
    };
    let number = |digits| str::from_utf8(digits).ok()?.parse().ok();
    let path = if path.is_empty() { records.nth(1)? } else { OsText::from_bytes(path) };
    Some((path, (number(added), number(removed))))
}

impl Drop for Comparison {
    fn drop(&mut self) {
        self.index.iter().for_each(|index| drop(fs::remove_file(index)));
    }
}
