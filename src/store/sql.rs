//! Running statements, and how the contract's types and SQLite's errors cross over.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{ErrorCode, Params, Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::Db;
use crate::contract::event::Payload;
use crate::contract::operation::StepState;
use crate::contract::request::{Door, Role};
use crate::contract::{Code, Error, FailureCode, OperationId, OsText, Result, State, Timestamp};

impl Db<'_> {
    /// Returns how many rows changed.
    pub(super) fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    /// Calls `visit` with each row for as long as it returns true. Not generic over rows, which keeps the program small.
    fn each(
        &self,
        sql: &str,
        params: impl Params,
        visit: &mut dyn FnMut(&Row) -> rusqlite::Result<bool>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()?
            && visit(row)?
        {}
        Ok(())
    }

    pub(super) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        let mut found = None;
        self.each(sql, params, &mut |row| read(row).map(|value| found = Some(value)).map(|()| false))?;
        Ok(found)
    }

    /// The first column of the first row, unless there is no row or it is NULL.
    pub(super) fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.first(sql, params, |row| row.get(0))?.flatten())
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.each(sql, params, &mut |row| read(row).map(|value| found.push(value)).map(|()| true))?;
        Ok(found)
    }

    /// The first column of every row.
    pub(super) fn column<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.all(sql, params, |row| row.get(0))
    }

    pub(super) fn inserted_number(&self) -> u64 {
        self.connection.last_insert_rowid().unsigned_abs()
    }
}

/// A position before every row, for lists that go from newest to oldest.
pub const NEWEST: u64 = i64::MAX as u64;

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{FromSqlConversionFailure, InvalidColumnType};
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => {
                Self::storage("the disk that holds coyard's data is full; free some space")
            }
            Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen | ErrorCode::ReadOnly) => {
                Self::storage(format!("cannot use the database, whose disk may be full: {error}"))
            }
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked | ErrorCode::OutOfMemory) => {
                Self::unavailable(format!("cannot use the database now: {error}"))
            }
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => corrupt(error),
            _ if matches!(error, FromSqlConversionFailure(..) | InvalidColumnType(..)) => corrupt(error),
            _ => Self::internal(format!("database error: {error}")),
        }
    }
}

pub(super) fn corrupt(cause: impl std::fmt::Display) -> Error {
    let advice =
        "It has been left as it is: restore a backup, or move it away to start with an empty history";
    Error::new(Code::CorruptState, format!("coyard.db in the data directory is damaged ({cause}). {advice}"))
}

/// Whether freeing disk space might help.
pub(super) fn is_storage_failure(error: &Error) -> bool {
    error.details.storage
}

/// Stores types as the text of their `Display` and `FromStr`.
macro_rules! stored_as_text {
    ($($name:ty),+) => {$(
        impl rusqlite::ToSql for $name {
            fn to_sql(&self, to: rusqlite::types::Assign) -> rusqlite::Result<()> {
                to.assign_transient_text(self.to_string())
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef) -> rusqlite::types::FromSqlResult<Self> {
                value.as_str()?.parse().map_err(rusqlite::types::FromSqlError::other)
            }
        }
    )+};
}
pub(super) use stored_as_text;

stored_as_text!(OperationId, State, StepState, FailureCode, Door, Role);

impl ToSql for Timestamp {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        to.assign_int(self.0)
    }
}

impl FromSql for Timestamp {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}

impl ToSql for OsText {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        to.assign_transient_blob(self.bytes())
    }
}

impl FromSql for OsText {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        value.as_bytes().map(Self::from_bytes)
    }
}

impl FromSql for Payload {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        RawValue::from_string(value.as_str()?.to_owned()).map(Self).map_err(FromSqlError::other)
    }
}

/// A value stored as JSON text.
pub(super) struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        to.assign_transient_text(text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        let text = if value == ValueRef::Null { "null" } else { value.as_str()? };
        crate::contract::json::parse(text.as_bytes()).map(Self).map_err(FromSqlError::other)
    }
}

/// Reads a column of JSON text. NULL reads as `null`.
pub(super) fn json<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    row.get(column).map(|Json(value)| value)
}

/// Reads a long row from left to right. Looking a column up by name compares it with each one before it.
pub(super) struct Columns<'a> {
    row: &'a Row<'a>,
    read: usize,
}

impl<'a> Columns<'a> {
    pub fn of(row: &'a Row<'a>) -> Self {
        Self { row, read: 0 }
    }

    pub fn get<T: FromSql>(&mut self) -> rusqlite::Result<T> {
        self.read += 1;
        self.row.get(self.read - 1)
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> rusqlite::Result<T> {
        self.get().map(|Json(value)| value)
    }
}
