//! `config check`, `config show` and `config lock`. None of them needs the daemon.

use std::path::PathBuf;

use serde::Serialize;

use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run};
use crate::config::project::environment::ProjectEnvironment;
use crate::config::project::lock::{self, LOCK_FILE};
use crate::config::project::{ProjectFile, procfile};
use crate::config::settings::Settings;
use crate::console::screen::Style;
use crate::console::views;
use crate::contract::project::WrittenFile;
use crate::contract::shape::Shape;
use crate::contract::{OsText, Result};
use crate::platform::home::{self, PROJECT_FILE};

pub const COMMANDS: &[Command] = &[
    Command {
        name: "config check",
        summary: "Check coyard.toml, its lock, its env_file and your settings",
        about: "A fault exits 3, naming the file, the line and the likely fix.",
        examples: &[("coyard config check", "Before a commit, or in CI")],
        effect: Effect::Reads,
        data: Shape::of::<Checked>(),
        run: &Run(check),
    },
    Command {
        name: "config show",
        summary: "Print coyard.toml as JSON, with its defaults filled in",
        about: "Nothing from the env_file is shown.",
        examples: &[("coyard config show | jq .services.web", "See how one service is understood")],
        effect: Effect::Reads,
        data: Shape::of::<Resolved>(),
        run: &Run(show),
    },
    Command {
        name: "config lock",
        summary: "Write coyard.lock, which coyard.toml must then agree with",
        about: "While the lock exists and disagrees, whatever would use coyard.toml exits 3 and names the difference. \
                Comments, layout and the contents of the env_file do not count. Delete the lock to do without it.",
        examples: &[("coyard config lock && git add coyard.lock", "Agree to coyard.toml as it is now")],
        effect: Effect::Reads,
        data: Shape::of::<WrittenFile>(),
        run: &Run(|session, ()| {
            let file = WrittenFile { path: lock::write(session.project()?.path())?.into() };
            session.reply(&file, |screen| screen.line(format!("wrote {}", views::path(&file.path))))
        }),
    },
];

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Checked {
    /// Those that exist, all of which are valid.
    files: Vec<OsText>,
    actions: Vec<String>,
    services: Vec<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Resolved {
    project: OsText,
    config: ProjectFile,
}

fn check(session: &Session, (): ()) -> Result<Reply> {
    let (project, settings) = (session.project()?, home::settings_file());
    Settings::read(settings.as_deref())?;
    let (root, file) = (project.path(), ProjectFile::load_or_procfile(project.path())?);
    let secrets = file.env_file.as_ref().map(|name| root.join(name));
    ProjectEnvironment::resolve(&file, root, &mut std::env::vars_os().collect())?;
    let declaring = match Some(root.join(PROJECT_FILE)).filter(|path| path.exists()) {
        None => procfile::find(root)?.map(|source| source.path),
        found => found,
    };
    let paths = declaring.clone().into_iter().chain([root.join(LOCK_FILE)]).chain(secrets).chain(settings);
    let checked = Checked {
        files: paths.filter(|path: &PathBuf| path.exists()).map(OsText::from).collect(),
        actions: file.actions.into_keys().collect(),
        services: file.services.into_keys().collect(),
    };
    session.reply(&checked, |screen| {
        screen.table(
            &[],
            checked.files.iter().map(|path| vec![Style::Good.on("valid"), views::path(path).into()]),
        );
        let (actions, services) = (checked.actions.len(), checked.services.len());
        screen.line(match declaring.is_some() {
            true => format!("{} and {}", views::count(actions, "action"), views::count(services, "service")),
            false => format!("{} has no {PROJECT_FILE}; `coyard init` writes one", views::path(&project)),
        });
    })
}

fn show(session: &Session, (): ()) -> Result<Reply> {
    let project = session.project()?;
    let resolved = Resolved { config: ProjectFile::load_or_procfile(project.path())?, project };
    session
        .reply(&resolved, |screen| screen.paragraph("", &format!("{:#}", lock::resolved(&resolved.config))))
}
