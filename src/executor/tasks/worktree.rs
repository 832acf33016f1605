//! Making, inspecting and removing the worktrees that coyard owns.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use parking_lot::{Condvar, Mutex};

use super::copies::Copies;
use super::git::{self, records};
use super::repository::{Checkout, PROJECT_NOTE};
use crate::contract::task::AssignmentId;
use crate::contract::{Context, OsText, Result};
use crate::executor::{Halt, Host, Run};
use crate::platform::{files, home};

static TAKEN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
static FREED: Condvar = Condvar::new();

/// One thread's short, exclusive use of a path.
pub struct Turn(PathBuf);

impl Turn {
    pub fn at(path: &Path) -> Self {
        let mut taken = TAKEN.lock();
        while !taken.insert(path.to_owned()) {
            FREED.wait(&mut taken);
        }
        Self(path.to_owned())
    }

    /// For a git command that lists the worktrees: it dies if it meets one that is half registered.
    pub fn at_register(main: &Checkout) -> Self {
        Self::at(&main.common_dir())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        TAKEN.lock().remove(&self.0);
        FREED.notify_all();
    }
}

/// The first words of `text`, safe in the name of a branch or a file, each followed by `-`.
pub fn slug(text: &str) -> String {
    const LONGEST: usize = 32;
    let mut slug = String::new();
    for word in text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        if slug.len() + word.len() > LONGEST {
            break;
        }
        slug += &format!("{}-", word.to_ascii_lowercase());
    }
    slug
}

/// Where a worktree of `project` goes. Tools name things after their directory, so its own name is unique.
pub fn place(host: &Host, project: &OsText, name: &str) -> PathBuf {
    let prefix = slug(&project.path().file_name().unwrap_or_default().to_string_lossy());
    home::canonical(&host.home.worktrees()).join(prefix + &name.to_ascii_lowercase())
}

/// Keeps a submitted commit, whatever becomes of its branch.
pub fn submission_ref(assignment: AssignmentId) -> String {
    format!("refs/coyard/submissions/{assignment}")
}

/// Registers a worktree and checks it out, with no hooks. `start` is the end of a `git worktree add` command. Unless
/// it `is_whole`, it is as sparse as `main`.
pub fn add(
    run: &mut Run,
    main: &Checkout,
    root: &Path,
    start: &[&str],
    is_whole: bool,
) -> Result<Checkout, Halt> {
    let parent = root.parent().unwrap_or(root);
    files::create_private_dir(parent).cannot(format_args!("create {}", parent.display()))?;
    // Checking out takes long, so it is left until others can register theirs.
    let turn = Turn::at_register(main);
    let register = main.git(["worktree", "add", "--quiet", "--no-checkout"]).args([root]).args(start);
    register.without_hooks().shielded().run(run)?;
    drop(turn);
    let made = Checkout::at(root)
        .ok_or_else(|| git::failed(format!("git made no worktree in {}", root.display())))?;
    fs::write(made.git_dir.join(PROJECT_NOTE), run.operation().project.bytes())
        .cannot("mark the worktree")?;
    if is_whole {
        fs::remove_file(made.git_dir.join("info/sparse-checkout")).ok();
    }
    made.git(["reset", "--quiet", "--hard"]).without_hooks().run(run)?;
    Ok(made)
}

/// Deletes a worktree and its services, whatever it holds and however much of it there is.
pub fn discard(run: &mut Run, main: &Checkout, root: &Path) -> Result<(), Halt> {
    run.host().services.remove_all(run, &main.counterpart(run.operation().project.path(), root).into())?;
    let trash = run.host().home.worktrees().join(".trash");
    let aside = trash.join(ulid::Ulid::generate().to_string());
    // Moved first, so that a crash cannot leave half of it looking like uncommitted work.
    if root.exists() {
        let moved = files::create_private_dir(&trash).and_then(|()| fs::rename(root, &aside));
        moved.cannot(format_args!("remove {}", root.display()))?;
    }
    let turn = Turn::at_register(main);
    // It fails if the worktree was never registered.
    main.git(["worktree", "remove", "--force", "--force"]).args([root]).shielded().succeeds(run)?;
    drop(turn);
    // With it goes whatever an earlier attempt left.
    for path in files::entries(&trash).map(|entry| entry.path()) {
        let deleted = fs::remove_dir_all(&path).or_else(|_| {
            open_up(&path);
            fs::remove_dir_all(&path)
        });
        if let Some(cause) = deleted.err().filter(|_| path == aside && path.exists()) {
            run.say(format_args!("cannot delete {}: {cause}", path.display()));
        }
    }
    Ok(())
}

/// Some build tools make their directories read-only.
fn open_up(directory: &Path) {
    fs::set_permissions(directory, fs::Permissions::from_mode(0o700)).ok();
    files::entries(directory)
        .filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()))
        .for_each(|entry| open_up(&entry.path()));
}

/// What `git status` shows.
#[derive(Default)]
pub struct Changes {
    pub uncommitted: Vec<OsText>,
    /// Those of the uncommitted that have conflicts.
    pub unmerged: Vec<OsText>,
    /// Those that git does not track yet.
    pub untracked: Vec<OsText>,
    /// Repositories of their own that are no submodules.
    pub repositories: Vec<OsText>,
    /// Git does not look for changes in these.
    pub copied_repositories: Vec<OsText>,
    /// Those that coyard copied in, and someone has staged.
    pub staged_copies: Vec<OsText>,
}

pub fn changes(run: &mut Run, checkout: &Checkout, copies: &Copies) -> Result<Changes, Halt> {
    // Each option overrides a setting that would hide work.
    let options = ["--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none"];
    let mut changes = Changes::default();
    for record in records(&checkout.git(["status"]).args(options).output(run)?) {
        let Some((code, path)) = record.bytes().split_at_checked(3) else { continue };
        // A nested repository is shown as a directory.
        let repository = path.strip_suffix(b"/");
        let path = OsText::from_bytes(repository.unwrap_or(path));
        match code {
            b"?? " if copies.include(path.path()) => {
                changes.copied_repositories.extend(repository.map(|_| path));
                continue;
            }
            b"?? " if repository.is_some() => changes.repositories.push(path.clone()),
            b"?? " => changes.untracked.push(path.clone()),
            b"AA " | b"DD " | [b'U', ..] | [_, b'U', _] => changes.unmerged.push(path.clone()),
            _ if code.contains(&b'A') && copies.include(path.path()) => {
                changes.staged_copies.push(path.clone())
            }
            _ => {}
        }
        changes.uncommitted.push(path);
    }
    Ok(changes)
}

/// The edited files that `git status` has been told not to look at.
pub fn hidden_edits(run: &mut Run, checkout: &Checkout) -> Result<Vec<OsText>, Halt> {
    let tagged = checkout.git(["ls-files", "-v", "-z"]).output(run)?;
    let unwatched = |entry: OsText| match entry.bytes() {
        [b'h' | b's' | b'S', b' ', path @ ..] => Some(OsText::from_bytes(path)),
        _ => None,
    };
    let is_there = |path: &OsText| checkout.root.join(path.path()).symlink_metadata().is_ok();
    let hidden = Vec::from_iter(records(&tagged).filter_map(unwatched).filter(is_there));
    if hidden.is_empty() {
        return Ok(hidden);
    }
    let draft = checkout.git_dir.join("index.coyard-watched");
    checkout.copy_index(&draft)?;
    for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
        checkout.git(["update-index", flag]).paths(&hidden).with_index(&draft).without_hooks().run(run)?;
    }
    let edited =
        checkout.git(["diff", "--name-only", "-z"]).with_index(&draft).without_hooks().output(run)?;
    Ok(records(&edited).collect())
}
