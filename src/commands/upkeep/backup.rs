//! `backup` and `restore`.

use std::fs;
use std::path::PathBuf;

use serde::Serialize;

use crate::commands::args::{args, operand, switch};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run};
use crate::console::views;
use crate::contract::shape::Shape;
use crate::contract::{Code, Context, Error, OsText, Result};
use crate::platform::files;
use crate::platform::home::{self, Home};
use crate::store::upkeep::{Snapshot, erase_environments};

pub const COMMANDS: &[Command] = &[
    Command {
        name: "backup",
        summary: "Copy the database to a file, even while the daemon runs",
        about: "The copy is one moment's operations, keys, events, audit trail, tasks and messages, as an SQLite file \
                that only you can read. It holds no environment, and no output, worktree or token file.\n\n\
                FILE appears whole or not at all. `coyard restore` puts it back.",
        examples: &[("coyard backup --force coyard-backup.db", "Keep one up-to-date copy")],
        effect: Effect::Reads,
        data: Shape::of::<BackedUp>(),
        run: &Run(backup),
    },
    Command {
        name: "restore",
        summary: "Replace the database with a backup",
        about: "The daemon must be stopped, and so no service is running afterwards. The backup is checked first, \
                and the database that it replaces is kept in the data directory, without its environments.\n\n\
                Keys that were first used after the backup are forgotten, so repeating one runs its command again. \
                Operations that were queued or running may have run since, so they fail as interrupted, and \
                `coyard op retry --rerun --current-env` repeats one.",
        examples: &[("coyard daemon stop && coyard restore coyard-backup.db", "Go back to a backup")],
        effect: Effect::Reads,
        data: Shape::of::<Restored>(),
        run: &Run(restore),
    },
];

args! {
    struct BackupArgs {
        file: OsText = operand("FILE", "Where to write the copy"),
        force: bool = switch("Replace FILE if it exists"),
    }

    struct RestoreArgs {
        file: OsText = operand("FILE", "A file that `coyard backup` wrote"),
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct BackedUp {
    file: OsText,
    bytes: u64,
    operations: u64,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Restored {
    operations: u64,
    /// Where the database that was replaced now is, if there was one.
    replaced: Option<OsText>,
    /// That database could not be rewritten without its environments.
    may_hold_secrets: bool,
}

fn operators_file(session: &Session, given: OsText) -> Result<PathBuf> {
    super::require_operator(session)?;

    if given.bytes() == b"-" {
        return Err(
            Error::invalid("a backup cannot go through a pipe; give a file in place of `-`").argument("file")
        );
    }
    let file = super::absolute(&given, "file")?;
    if file.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(Error::invalid(format!("{} is not a regular file", file.display())).argument("file"));
    }
    Ok(home::canonical(&file))
}

fn backup(session: &Session, args: BackupArgs) -> Result<Reply> {
    let (file, home) = (operators_file(session, args.file)?, Home::locate()?);
    let shown = file.display();
    if file.file_name().is_some_and(|name| home::canonical(home.root()).join(name) == file) {
        return Err(Error::invalid(format!("{shown} is in the data directory; keep backups elsewhere"))
            .argument("file"));
    }
    if file.exists() && !args.force {
        return Err(Error::conflict(format!("{shown} exists; --force replaces it")).argument("file"));
    }
    let snapshot = Snapshot::of_home(&home)?;
    snapshot.copy_to(&file, |draft| fs::rename(draft, &file))?;
    let bytes = file.metadata().cannot(format_args!("read {shown}"))?.len();
    let done = BackedUp { file: file.into(), bytes, operations: snapshot.operations()? };
    session.reply(&done, |screen| {
        let operations = views::count(done.operations as usize, "operation");
        screen.line(format!("copied {operations} to {} ({})", views::path(&done.file), views::size(bytes)));
    })
}

fn restore(session: &Session, args: RestoreArgs) -> Result<Reply> {
    let (file, home) = (operators_file(session, args.file)?, Home::locate()?);
    let checked = Snapshot::of_file(&file).and_then(|snapshot| snapshot.verify().map(|()| snapshot));
    let snapshot = checked.map_err(|error| match error.code {
        Code::CorruptState => {
            Error::invalid(format!("{} is not a coyard backup, or is damaged", file.display()))
                .argument("file")
        }
        _ => error,
    })?;
    home.create()?;
    let lock = files::private().open(home.lock()).cannot("lock the data directory")?;
    lock.try_lock()
        .map_err(|_| Error::conflict("the daemon is running; stop it with `coyard daemon stop`"))?;
    // The new database would know nothing of them, so nothing could stop them.
    let pids = crate::daemon::Survivors::find(&home).pids();
    if let Some(first) = pids.first().copied() {
        return Err(Error::conflict(format!(
            "the last daemon left processes running, such as {first}; stop them with `coyard daemon stop`"
        ))
        .with("pids", pids));
    }
    let (operations, replaced) = (snapshot.operations()?, snapshot.install(&home)?);
    let may_hold_secrets = replaced.as_ref().is_some_and(|old| erase_environments(old).is_err());
    let done = Restored { operations, replaced: replaced.map(Into::into), may_hold_secrets };
    session.reply(&done, |screen| {
        screen.line(format!("restored {}", views::count(done.operations as usize, "operation")));
        if let Some(replaced) = &done.replaced {
            screen.line(format!(
                "the old database is now {}; delete it when you are sure",
                views::path(replaced)
            ));
        }
        if may_hold_secrets {
            screen.line("it could not be cleaned, so it and any -wal file beside it may hold secrets");
        }
    })
}
