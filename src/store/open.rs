//! Creating, checking and migrating the database file.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::sql::corrupt;
use crate::contract::{Context, Error, Result, Timestamp, VERSION};
use crate::platform::files;

/// The database's `user_version` is how many of these it has had. A released one never changes.
pub const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1-operations.sql"),
    include_str!("migrations/2-services.sql"),
    include_str!("migrations/3-tasks.sql"),
    include_str!("migrations/4-agents.sql"),
    include_str!("migrations/5-scheduling.sql"),
    include_str!("migrations/6-merge-queue.sql"),
    include_str!("migrations/7-ended.sql"),
    include_str!("migrations/8-parts-and-moves.sql"),
    include_str!("migrations/9-fleets.sql"),
    include_str!("migrations/10-continuations.sql"),
    include_str!("migrations/11-streams.sql"),
    include_str!("migrations/12-small-records.sql"),
    include_str!("migrations/13-verified-failures.sql"),
];

/// "CoYd"
const APPLICATION_ID: u32 = 0x436F_5964;
/// A commit changes a few bytes in each of many pages, and has to write them whole.
pub const PAGE_SIZE: u32 = 2048;
const WAL_PADDING: u64 = 256 << 10;

fn connect(path: &Path, access: OpenFlags) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(Duration::from_secs(2))?;
    connection.set_prepared_statement_cache_capacity(128);
    // Otherwise a bound value that could sway the planner recompiles its statement on every run.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(connection)
}

pub fn for_reading(path: &Path) -> Result<Connection> {
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.execute_batch("PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY")?;
    Ok(connection)
}

pub fn for_writing(path: &Path) -> Result<Connection> {
    if fs::symlink_metadata(path).is_err() {
        create(path)?;
    }
    // SQLite would take an empty file for a new database, and delete the WAL beside it.
    if size(path) == 0 {
        return Err(corrupt("the file is empty"));
    }
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    // A file that turns out to be damaged or too new is closed without being touched.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let version = check(&connection, path)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    connection.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON;
         PRAGMA foreign_keys = ON;
         PRAGMA secure_delete = ON;
         PRAGMA temp_store = MEMORY;
         PRAGMA journal_size_limit = 8388608;",
    )?;
    migrate(&connection, version)?;
    Ok(connection)
}

/// Builds the database under another name, so that `path` never names a half-made one.
fn create(path: &Path) -> Result<()> {
    let draft = with_suffix(path, ".new");
    files::private().truncate(true).open(&draft).cannot(format_args!("create {}", draft.display()))?;
    let connection = connect(&draft, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.execute_batch(&format!(
        "PRAGMA page_size = {PAGE_SIZE}; PRAGMA journal_mode = OFF; PRAGMA application_id = {APPLICATION_ID}"
    ))?;
    migrate(&connection, 0)?;
    drop(connection);
    // A WAL left by a database that was moved away would be replayed into this one.
    fs::rename(with_suffix(path, "-wal"), with_suffix(path, &format!("-wal.{}", Timestamp::now().0))).ok();
    fs::rename(&draft, path).and_then(|()| files::sync_parent(path)).cannot("create the database")
}

/// Returns the version, after the checks whose cost does not grow with the file.
pub fn check(connection: &Connection, path: &Path) -> Result<usize> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    if pragma("application_id")? != i64::from(APPLICATION_ID) {
        return Err(corrupt("it is not a coyard database"));
    }
    let (pages, page_size) = (pragma("page_count")?.unsigned_abs(), pragma("page_size")?.unsigned_abs());
    if !size(path).is_multiple_of(page_size) || pages * page_size > size(path) + wal_size(path) {
        return Err(corrupt("the file has been cut short"));
    }
    let version = pragma("user_version")?;
    usize::try_from(version).ok().filter(|&version| version <= MIGRATIONS.len()).ok_or_else(|| {
        Error::unavailable(format!(
            "{} was written by a newer coyard (format {version}; coyard {VERSION} reads up to {}) and has been \
             left as it is: upgrade coyard, or set COYARD_HOME to another directory",
            path.display(),
            MIGRATIONS.len()
        ))
    })
}

fn migrate(connection: &Connection, version: usize) -> Result<()> {
    if version < MIGRATIONS.len() {
        let (steps, latest) = (MIGRATIONS[version..].concat(), MIGRATIONS.len());
        connection.execute_batch(&format!("BEGIN; {steps} PRAGMA user_version = {latest}; COMMIT"))?;
    }
    Ok(())
}

/// Gives an empty WAL the blocks for a few commits. SQLite writes over the zeroes, and ignores what is left of them.
pub fn pad_empty_wal(database: &Path) -> io::Result<()> {
    fs::File::options()
        .append(true)
        .open(with_suffix(database, "-wal"))?
        .write_all(&vec![0; WAL_PADDING as usize])
}

/// Without what is left of the padding.
fn wal_size(database: &Path) -> u64 {
    let wal = with_suffix(database, "-wal");
    match size(&wal) {
        WAL_PADDING => fs::read(wal).map_or(WAL_PADDING, |bytes| {
            bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last as u64 + 1)
        }),
        size => size,
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn size(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |found| found.len())
}
