//! Python environments, in which an editable install records the path of the checkout that it came from.
//!
//! The worktree gets an overlay: a small virtualenv that sees the original's packages, and has its own copies of the
//! scripts and of the files that record paths. What is installed there leaves the original alone.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Redirect, create_ignored, search_path, set_search_path};
use crate::contract::page::fingerprint;
use crate::contract::{Context, Environment, Error, OsText, Result};
use crate::platform::files;
use crate::platform::home::canonical;

const CONFIG: &str = "pyvenv.cfg";
/// In an overlay: a link to the original.
const ORIGINAL: &str = "coyard-original";

pub fn is_virtualenv(prefix: &Path) -> bool {
    prefix.join(CONFIG).is_file()
}

fn paths_in(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files::entries(directory).map(|entry| entry.path())
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn package_directories(prefix: &Path) -> Vec<PathBuf> {
    let versions = paths_in(&prefix.join("lib"))
        .filter(|it| ["python", "pypy"].iter().any(|name| name_of(it).starts_with(name)));
    versions
        .flat_map(|it| [it.join("site-packages"), it.join("dist-packages")])
        .filter(|it| it.is_dir())
        .collect()
}

/// The files that Python runs or follows when it starts, and the modules through which those find editable installs.
fn path_files(packages: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    paths_in(packages).filter(|path| {
        let name = name_of(path);
        name.ends_with(".pth") || name.starts_with('_') && name.contains("editable") && name.ends_with(".py")
    })
}

/// A file under `prefix` that leads into another checkout.
pub fn editable_install(prefix: &Path, redirect: &Redirect) -> Option<PathBuf> {
    let mut files = package_directories(prefix).into_iter().flat_map(|it| path_files(&it));
    files.find(|file| fs::read(file).is_ok_and(|text| redirect.text(&text).is_some()))
}

/// If `prefix` is a virtualenv, the files in which it records absolute paths.
pub fn files_with_paths(prefix: &Path) -> impl Iterator<Item = PathBuf> {
    let packages = |it: &Path| package_directories(it).into_iter().flat_map(|it| path_files(&it));
    Some(prefix)
        .filter(|it| is_virtualenv(it))
        .into_iter()
        .flat_map(move |it| paths_in(&it.join("bin")).chain(packages(it)))
}

pub fn confine(env: &mut Environment, redirect: &Redirect) -> Result<()> {
    let mut directories = search_path(env);
    // Under pyenv, only the variable names the active one.
    let active = env.get("VIRTUAL_ENV").map(|it| it.path().join("bin"));
    directories.splice(..0, active.filter(|bin| !directories.contains(bin) && bin.is_dir()));
    let mut confined = Vec::new();
    for directory in directories {
        let prefix = directory.parent().filter(|it| directory.ends_with("bin") && it.is_absolute());
        // A virtualenv is never shared, since `setup` may install the worktree into it.
        let needs_overlay = |it: &&Path| {
            is_virtualenv(it) || it.join("conda-meta").is_dir() && editable_install(it, redirect).is_some()
        };
        if let Some(prefix) = prefix.filter(needs_overlay) {
            let overlay = overlay(prefix, redirect)
                .cannot(format_args!("give the worktree its own {}", prefix.display()))?;
            confined.push(overlay.join("bin"));
            for name in ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"] {
                if env.get(name).is_some_and(|it| it.path() == prefix) {
                    env.set(name, &overlay);
                }
            }
            // Conda's other programs stay where they are.
            if is_virtualenv(prefix) {
                continue;
            }
        }
        confined.push(directory);
    }
    check_global_installs(env, &confined, redirect)?;
    if confined.is_empty() { Ok(()) } else { set_search_path(env, confined).cannot("set PATH") }
}

/// Outside a virtualenv, there is no telling which Python a command will use.
fn check_global_installs(env: &Environment, path: &[PathBuf], redirect: &Redirect) -> Result<()> {
    let prefixes = Vec::from_iter(path.iter().filter_map(|it| it.parent()).map(Path::to_owned));
    let is_sealed = |prefix: &PathBuf| {
        fs::read_to_string(prefix.join(CONFIG))
            .is_ok_and(|it| !it.contains("include-system-site-packages = true"))
    };
    if prefixes.iter().any(is_sealed) {
        return Ok(());
    }
    let pyenv = path
        .iter()
        .filter(|it| it.ends_with("shims"))
        .flat_map(|it| paths_in(&it.with_file_name("versions")));
    let user = env.get("HOME").map(|home| home.path().join(".local"));
    let mut global = prefixes.into_iter().chain(pyenv).chain(user).filter(|it| !is_virtualenv(it));
    match global.find_map(|prefix| editable_install(&prefix, redirect)) {
        Some(file) => Err(Error::conflict(format!(
            "{} makes Python import your checkout, and not the worktree; uninstall that package, or activate a virtualenv",
            file.display()
        ))),
        None => Ok(()),
    }
}

/// A package that was installed from another checkout, and not editable, is a copy of that checkout's code.
pub fn check_installed_copies(confined: &Environment, redirect: &Redirect) -> Result<()> {
    let Some(overlay) = confined.get("VIRTUAL_ENV").map(OsText::path) else { return Ok(()) };
    let distributions = |prefix: &Path| {
        let all = package_directories(prefix).into_iter().flat_map(|it| paths_in(&it));
        Vec::from_iter(all.filter(|it| name_of(it).ends_with(".dist-info")))
    };
    let package = |path: &Path| name_of(path).split('-').next().unwrap_or_default().to_owned();
    let own = Vec::from_iter(distributions(overlay).iter().map(|it| package(it)));
    let is_copy = |distribution: &PathBuf| {
        let origin = fs::read(distribution.join("direct_url.json")).unwrap_or_default();
        let origin: serde_json::Value = serde_json::from_slice(&origin).unwrap_or_default();
        origin["dir_info"].is_object()
            && origin["dir_info"]["editable"] != true
            && origin["url"]
                .as_str()
                .is_some_and(|url| redirect.text(url.replace("%20", " ").as_bytes()).is_some())
    };
    let copies = distributions(&overlay.join(ORIGINAL)).into_iter().filter(is_copy);
    match copies.map(|it| package(&it)).find(|it| !own.contains(it)) {
        Some(name) => Err(Error::conflict(format!(
            "the virtualenv has a copy of {name} from your checkout; install it editable, or install it in `setup`"
        ))),
        None => Ok(()),
    }
}

/// If a program is part of a virtualenv that has an editable install, as pipx makes, its counterpart in an overlay.
pub fn redirect_program(program: &Path, redirect: &Redirect) -> io::Result<Option<PathBuf>> {
    let prefix =
        program.ancestors().nth(2).filter(|it| is_virtualenv(it) && editable_install(it, redirect).is_some());
    prefix.map(|it| Ok(overlay(it, redirect)?.join("bin").join(name_of(program)))).transpose()
}

/// The worktree's counterpart of the environment at `prefix`, which is given whatever it lacks.
fn overlay(prefix: &Path, redirect: &Redirect) -> io::Result<PathBuf> {
    let original = fs::read_link(prefix.join(ORIGINAL)).unwrap_or_else(|_| canonical(prefix));
    if original.starts_with(&redirect.worktree.root) {
        return Ok(original);
    }
    let name = format!("python-{:016x}", fingerprint(original.as_os_str().as_encoded_bytes()));
    let overlay =
        redirect.path(&original).unwrap_or_else(|| redirect.worktree.scratch_directory().join(name));
    if !overlay.exists() {
        create_ignored(&overlay)?;
        link(&original, &overlay.join(ORIGINAL))?;
    } else if !overlay.join(ORIGINAL).is_symlink() {
        return Ok(overlay);
    }
    let config = format!("home = {}\ninclude-system-site-packages = false\n", original.join("bin").display());
    create(&overlay.join(CONFIG), 0o644, || Ok(fs::read(original.join(CONFIG)).unwrap_or(config.into())))?;
    for packages in package_directories(&original) {
        let own = overlay.join(packages.strip_prefix(&original).unwrap_or(&packages));
        fs::create_dir_all(&own)?;
        // Python reads these in order of name, and does not read those of a directory that one names.
        create(&own.join("0-coyard.pth"), 0o644, || Ok([OsText::from(&packages).bytes(), b"\n"].concat()))?;
        for file in path_files(&packages) {
            let redirected = || fs::read(&file).map(|text| redirect.text(&text).unwrap_or(text));
            create(&own.join(name_of(&file)), 0o644, redirected)?;
        }
    }
    fs::create_dir_all(overlay.join("bin"))?;
    paths_in(&original.join("bin")).try_for_each(|program| add_program(&program, &original, &overlay))?;
    Ok(overlay)
}

fn add_program(program: &Path, original: &Path, overlay: &Path) -> io::Result<()> {
    let (name, own) = (name_of(program), overlay.join("bin").join(name_of(program)));
    if own.symlink_metadata().is_ok() {
        return Ok(());
    }
    let is_small = program.metadata().is_ok_and(|it| it.is_file() && it.len() < 256 << 10);
    let script = is_small.then(|| fs::read_to_string(program).ok()).flatten();
    let script = script.map(|text| move_script(&text, original, overlay).ok_or(text));
    match script {
        Some(Ok(moved)) => create(&own, 0o755, || Ok(moved.into())),
        _ if !is_virtualenv(original) && !name.starts_with("python") => Ok(()),
        // Such a script may find its interpreter beside itself.
        Some(Err(text)) => create(&own, 0o755, || Ok(text.into())),
        None => link(&canonical(program), &own),
    }
}

/// `None` if the script does not name the original.
fn move_script(text: &str, original: &Path, overlay: &Path) -> Option<String> {
    let (first_line, rest) = text.split_once('\n')?;
    let interpreter = first_line.strip_prefix("#!").map(Path::new);
    match interpreter.filter(|it| it.parent().is_some_and(|bin| canonical(bin) == original.join("bin"))) {
        // Both sh and Python can read this. A `#!` line cannot hold a space or a long path.
        Some(it) => Some(format!(
            "#!/bin/sh\n'''exec' \"{}/bin/\"{} \"$0\" \"$@\"\n' '''\n{rest}",
            overlay.display(),
            name_of(it)
        )),
        None => {
            let (original, overlay) = (original.to_str()?, overlay.to_str()?);
            (text.contains(&format!("{original}/bin/python")) || text.contains("VIRTUAL_ENV="))
                .then(|| text.replace(original, overlay))
        }
    }
}

/// It appears whole, since another command may be starting in the same worktree.
fn create(path: &Path, mode: u32, contents: impl FnOnce() -> io::Result<Vec<u8>>) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    let draft = path.with_file_name(format!(".coyard-{}", ulid::Ulid::generate()));
    fs::write(&draft, contents()?)?;
    fs::set_permissions(&draft, fs::Permissions::from_mode(mode))?;
    fs::rename(draft, path)
}

pub fn link(target: &Path, path: &Path) -> io::Result<()> {
    symlink(target, path).or_else(|cause| if path.is_symlink() { Ok(()) } else { Err(cause) })
}
