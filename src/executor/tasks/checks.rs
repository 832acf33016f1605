//! Which project file governs the tasks of a base, and whether a change alters the checks that it declares.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::configured_in;
use crate::config::project::ProjectFile;
use crate::contract::{OsText, Result, to_json};
use crate::executor::action::ActionPlan;
use crate::git::{self, Checkout, Comparison, Runner, branch_ref};
use crate::platform::home::PROJECT_FILE;

/// The main checkout's file while that is on `base`, and otherwise the one committed on `base`, if it has one. `ahead` is
/// a later commit that stands in for the base's tip.
pub fn governing_file(
    git: &mut dyn Runner,
    project: &Path,
    base: Option<&str>,
    ahead: Option<&str>,
) -> Result<ProjectFile> {
    let source = configured_in(project, base);
    if let Some((base, main)) = base.zip(Checkout::holding(project)) {
        let checkout = source.as_deref().and_then(Checkout::holding).filter(|_| ahead.is_none());
        if !checkout.map_or(Ok(false), |it| it.is_on(git, base))?
            && let Some(file) = committed_file(git, &main, project, base, ahead)?
        {
            return file;
        }
    }
    ProjectFile::load(source.as_deref().unwrap_or(project))
}

/// Like [`governing_file`], but a `verify` that is committed on `base` applies even if the checkout's file has none.
/// That file may be half edited, or another branch's while git is switching.
pub fn verifying_file(
    git: &mut dyn Runner,
    project: &OsText,
    base: &str,
    ahead: Option<&str>,
) -> Result<ProjectFile> {
    let file = governing_file(git, project.path(), Some(base), ahead)?;
    if file.tasks.verify.is_some() {
        return Ok(file);
    }
    let committed = committed_file(git, &Checkout::of(project)?, project.path(), base, ahead)?;
    Ok(committed.and_then(Result::ok).filter(|it| it.tasks.verify.is_some()).unwrap_or(file))
}

/// `None` if there is no such file, and otherwise the outcome of parsing it.
fn committed_file(
    git: &mut dyn Runner,
    main: &Checkout,
    project: &Path,
    base: &str,
    ahead: Option<&str>,
) -> Result<Option<Result<ProjectFile>>> {
    let (tip, path) = (branch_ref(base), path_in_commits(main, project));
    let [bytes] = main.read_file(git, [ahead.unwrap_or(&tip)], &path)?;
    Ok(bytes.map(|bytes| ProjectFile::parse(format!("{base}:{}", path.display()).as_ref(), &bytes)))
}

fn path_in_commits(main: &Checkout, project: &Path) -> PathBuf {
    main.counterpart(project, Path::new("")).join(PROJECT_FILE)
}

/// The keys whose meaning differs between the two sides. A file that is deleted or cannot be read declares nothing.
pub fn changed_by(
    git: &mut dyn Runner,
    project: &OsText,
    comparison: &Comparison,
) -> git::Result<Vec<String>> {
    let path = path_in_commits(&Checkout::of(project)?, project.path());
    let [before, after] = comparison.versions(git, &path)?;
    if before == after {
        return Ok(Vec::new());
    }
    let parse = |bytes: Vec<u8>| ProjectFile::parse(&path, &bytes);
    // Until one is committed, the main checkout's applies.
    let before = before.map_or_else(|| governing_file(git, project.path(), None, None), parse);
    let [before, after] =
        [before.ok(), after.and_then(|it| parse(it).ok())].map(|it| meanings(it.unwrap_or_default()));
    Ok(before
        .into_iter()
        .zip(after)
        .filter(|(old, new)| old != new)
        .map(|((key, _), _)| key.to_owned())
        .collect())
}

fn meanings(file: ProjectFile) -> [(&'static str, Value); 4] {
    let action =
        |name: &Option<String>| to_json(&name.as_ref().map(|name| ActionPlan::meaning(&file, name).ok()));
    let tasks = &file.tasks;
    [
        ("verify", action(&tasks.verify)),
        ("setup", action(&tasks.setup)),
        ("copy", to_json(&tasks.copy)),
        ("keep", to_json(&tasks.keep)),
    ]
}
