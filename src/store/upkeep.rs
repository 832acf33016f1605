//! Examining, backing up and restoring the database from outside the daemon. The original is only ever read.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags};

use super::Db;
use super::open::{self, MIGRATIONS};
use super::origin::LOCAL_TABLES;
use super::sql::corrupt;
use crate::contract::{Code, Context, Error, Result, Timestamp};
use crate::platform::files;
use crate::platform::home::Home;

/// The oldest SQLite that rusqlite supports.
pub const OLDEST_SQLITE: (i32, &str) = (3_045_003, "3.45.3");

/// The SQLite in use, as a number and as text.
pub fn sqlite_version() -> (i32, &'static str) {
    (rusqlite::version_number(), rusqlite::version())
}

/// One consistent view of a database, whether or not a daemon is writing to it.
pub struct Snapshot {
    connection: Connection,
    format: usize,
    /// Keeps a daemon from starting under a view that takes no locks of its own.
    _start_lock: Option<File>,
}

fn uri(path: &Path, parameters: &str) -> String {
    format!("file:{}?{parameters}", percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC))
}

/// The database and the two files that SQLite keeps beside it.
fn database_files(database: &Path) -> [PathBuf; 3] {
    ["", "-wal", "-shm"].map(|suffix| {
        let mut name = database.as_os_str().to_owned();
        name.push(suffix);
        name.into()
    })
}

impl Snapshot {
    pub fn of_home(home: &Home) -> Result<Self> {
        let [database, wal, _] = database_files(&home.database());
        let start_lock = (!wal.exists()).then(|| File::open(home.start_lock()).ok()).flatten();
        Self::open(&database, start_lock.filter(|lock| lock.lock_shared().is_ok()))
    }

    pub fn of_file(path: &Path) -> Result<Self> {
        Self::open(path, None)
    }

    fn open(path: &Path, start_lock: Option<File>) -> Result<Self> {
        // Closing a descriptor would drop SQLite's locks on the file, so this comes first.
        File::open(path).cannot(format_args!("read {}", path.display()))?;
        // With no WAL there is no writer, and only an immutable database is read without creating one.
        let [_, wal, _] = database_files(path);
        let source = uri(path, if wal.exists() { "mode=ro" } else { "immutable=1" });
        let connection = Connection::open_with_flags(source, OpenFlags::default())?;
        connection.busy_timeout(Duration::from_secs(10))?;
        connection.execute_batch("PRAGMA foreign_keys = OFF; BEGIN")?;
        let format = open::check(&connection, path)?;
        Ok(Self { connection, format, _start_lock: start_lock })
    }

    pub(super) fn db(&self) -> Db<'_> {
        Db { connection: &self.connection }
    }

    /// Whether the next daemon will have to migrate it.
    pub fn is_outdated(&self) -> bool {
        self.format < MIGRATIONS.len()
    }

    pub fn operations(&self) -> Result<u64> {
        Ok(self.connection.query_row("SELECT count(*) FROM operations", (), |row| row.get(0))?)
    }

    /// The IDs of all that may have processes of `home`, each after whether it is a service's instance or an operation.
    pub fn unfinished(&self, home: &Home) -> Result<Vec<(bool, String)>> {
        let db = self.db();
        if db.is_copy(home)? {
            return Ok(Vec::new());
        }
        // A running operation without an environment came from a backup.
        let sql = "SELECT 1, instance FROM services WHERE state NOT IN ('stopped', 'exited', 'failed')
                   UNION ALL SELECT 0, id FROM leftovers JOIN operations ON number = operation
                   UNION ALL SELECT 0, id FROM operations JOIN environment_holds ON holder = id WHERE state = 'running'";
        let found: Vec<(bool, String)> = db.all(sql, (), |row| row.try_into())?;
        // A database that 0.1.0 left has no table of continuations.
        let first = |id: &str| Some(db.first_id(id.parse().ok()?).ok()?.to_string());
        Ok(found.into_iter().map(|(is_service, id)| (is_service, first(&id).unwrap_or(id))).collect())
    }

    /// Reads every page, index and reference.
    pub fn verify(&self) -> Result<()> {
        let verdict: String = self.connection.query_row("PRAGMA integrity_check(1)", (), |row| row.get(0))?;
        if verdict != "ok" {
            return Err(corrupt(verdict.lines().last().unwrap_or_default()));
        }
        if self.connection.prepare("PRAGMA foreign_key_check")?.exists(())? {
            return Err(corrupt("a row refers to one that is missing"));
        }
        Ok(())
    }

    /// Copies it to a private file beside `destination`, which `publish` then renames.
    pub fn copy_to(&self, destination: &Path, publish: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        let draft = destination.with_file_name(format!(".coyard-{}", ulid::Ulid::generate()));
        let doing = format!("write {}", destination.display());
        let file = files::private().create_new(true).open(&draft).cannot(&doing)?;
        let copied = self.fill(&draft).map_err(|error| match error.code {
            Code::Unavailable => Error::unavailable(format!("cannot {doing}, whose disk may be full")),
            _ => error,
        });
        let finish =
            || file.sync_all().and_then(|()| publish(&draft)).and_then(|()| files::sync_parent(destination));
        copied.and_then(|()| finish().cannot(&doing)).inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    /// Copies row by row, so that what is left out never reaches the file, even in a page that is later freed.
    fn fill(&self, draft: &Path) -> Result<()> {
        let copy = Connection::open_with_flags(uri(draft, "mode=rw"), OpenFlags::default())?;
        copy.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF")?;
        for pragma in ["page_size", "application_id", "user_version"] {
            let value: i64 = self.connection.pragma_query_value(None, pragma, |row| row.get(0))?;
            copy.pragma_update(None, pragma, value)?;
        }
        copy.execute_batch("BEGIN")?;
        // Tables come first: triggers would refuse the rows, and indexes are built faster afterwards.
        let mut schema = self.connection.prepare(
            "SELECT type = 'table', name, sql FROM sqlite_schema
             WHERE sql IS NOT NULL AND name NOT GLOB 'sqlite_*' ORDER BY type != 'table', rowid",
        )?;
        for entry in schema.query_map((), |row| <(bool, String, String)>::try_from(row))? {
            let (is_table, name, definition) = entry?;
            copy.execute_batch(&definition)?;
            if is_table && !LOCAL_TABLES.contains(&name.as_str()) && name != "short_logs" {
                self.copy_rows(&name, &copy)?;
            }
        }
        Ok(copy.execute_batch("COMMIT")?)
    }

    fn copy_rows(&self, table: &str, copy: &Connection) -> Result<()> {
        let table = format!("\"{}\"", table.replace('"', "\"\""));
        let mut select = self.connection.prepare(&format!("SELECT * FROM {table}"))?;
        let columns = select.column_count();
        let mut insert =
            copy.prepare(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns].join(", ")))?;
        let mut rows = select.query(())?;
        while let Some(row) = rows.next()? {
            let values = (0..columns).map(|column| row.get::<_, rusqlite::types::Value>(column));
            insert.execute(rusqlite::params_from_iter(values.collect::<Result<Vec<_>, _>>()?))?;
        }
        Ok(())
    }

    /// Gives the database at `path` the short logs of the operations that it has too.
    fn copy_short_logs(&self, path: &Path) -> Result<()> {
        let mut copy = Connection::open_with_flags(uri(path, "mode=rw"), OpenFlags::default())?;
        let copy = copy.transaction()?;
        let mut select = self
            .connection
            .prepare("SELECT id_reversed, frames FROM short_logs JOIN operations ON number = operation")?;
        for log in select.query_map((), |row| <(String, Vec<u8>)>::try_from(row))? {
            copy.prepare_cached(
                "INSERT INTO short_logs SELECT number, ?2 FROM operations WHERE id_reversed = ?1",
            )?
            .execute(log?)?;
        }
        Ok(copy.commit()?)
    }

    /// Makes a copy of it the database of `home`, whose lock the caller holds. Returns where the old one now is.
    pub fn install(&self, home: &Home) -> Result<Option<PathBuf>> {
        let database = home.database();
        let aside = home.root().join(format!("replaced-{}.db", Timestamp::now().0));
        self.copy_to(&database, |draft| {
            // A backup holds no output. This fails if the old database is too damaged, or either is of an earlier format.
            Self::of_file(&database).and_then(|old| old.copy_short_logs(draft)).ok();
            // The old database keeps its name until the new one takes it: a daemon that found none would start
            // an empty history. Its WAL must be gone by then, or it would be replayed into the new one.
            let ([old, wal, shm], [old_aside, wal_aside, _]) =
                (database_files(&database), database_files(&aside));
            let steps = [fs::hard_link(old, old_aside), fs::remove_file(shm)];
            steps.into_iter().try_for_each(unless_missing)?;
            unless_missing(fs::rename(wal, wal_aside))?;
            fs::rename(draft, &database)
        })?;
        Ok(Some(aside).filter(|aside| aside.exists()))
    }
}

/// Rewrites a database that no daemon uses as a backup of itself, which holds no environment.
pub fn erase_environments(database: &Path) -> Result<()> {
    let [_, wal, shm] = database_files(database);
    Snapshot::of_file(database)?.copy_to(database, |draft| {
        [wal, shm].map(fs::remove_file).into_iter().try_for_each(unless_missing)?;
        fs::rename(draft, database)
    })
}

fn unless_missing(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}
