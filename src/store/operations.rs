//! Reading operations: by ID, by key, and in lists.

use std::sync::LazyLock;
use std::time::Duration;

use rusqlite::{Row, params};
use serde_json::{Map, Value};

use super::Db;
use super::moves::{FORMER_PATH, relocate, relocate_request};
use super::projects::ProjectId;
use super::queues::Lock;
use super::sql::{Columns, NEWEST, json};
use super::steps::only_step;
use crate::contract::control::RetryOperation;
use crate::contract::{Error, Failure, Operation, OperationId, OsText, Request, Result, Span, State, id};

/// An earlier request that used a key or an ID.
pub struct PriorRequest {
    pub id: OperationId,
    pub project: OsText,
    pub key: String,
    pub kind: String,
    pub actor: String,
    pub request: Map<String, Value>,
    /// The operation that it was answered with.
    pub answer: OperationId,
}

/// Which operations a list or a cancellation covers.
#[derive(Debug, Default)]
pub struct Filter<'a> {
    pub project: Option<&'a OsText>,
    /// Empty for any state.
    pub states: &'a [State],
    pub label: Option<&'a str>,
    pub work_only: bool,
    pub unmended: bool,
}

/// The later attempt that succeeded, of the current row of `operations`.
pub(super) const MENDED_BY: &str =
    "CASE WHEN operations.state NOT IN ('queued', 'running', 'succeeded') THEN (
    WITH RECURSIVE chain (id, state) AS (
        SELECT operations.id, operations.state
        UNION ALL SELECT next.id, next.state FROM chain JOIN operations next ON next.retry_of = chain.id
    ) SELECT id FROM chain WHERE state = 'succeeded') END";

pub(super) fn reversed(id: impl ToString) -> String {
    id.to_string().chars().rev().collect()
}

/// [`read_operation`] takes these columns in order.
static SELECT_OPERATION: LazyLock<String> = LazyLock::new(|| {
    format!(
        "SELECT path, request, plan, {FORMER_PATH},
                (SELECT first.request -> 'after' FROM operations first
                 WHERE first.number = operations.batch + 1 AND first.retry_of IS NULL),
                retry_of, (SELECT later.id FROM operations later WHERE later.retry_of = operations.id),
                operations.number IN (SELECT operation FROM continued),
                EXISTS (SELECT 1 FROM continued WHERE operation < operations.number AND latest = coalesce(
                    (SELECT latest FROM continued WHERE operation = operations.number), operations.number)),
                id, kind, state, title, label, actor, idempotency_key, record, gates, due_at, terminal IS NOT NULL,
                erased, cancel_requested, exit_code, failure_code, failure_message, result, {MENDED_BY},
                cpu_time, peak_memory, output_bytes, output_lost, created_at, started_at, finished_at, only_step
         FROM operations JOIN projects ON projects.number = project WHERE operations.number = ?"
    )
});

/// An operation without its steps, and the name of its only step if that has no row of its own.
fn read_operation(row: &Row) -> rusqlite::Result<(Operation, Option<String>)> {
    let mut columns = Columns::of(row);
    let project: OsText = columns.get()?;
    let (mut request, mut plan): (Map<String, Value>, Option<Value>) = (columns.json()?, columns.json()?);
    if let Some(former_path) = columns.get()? {
        relocate_request(&mut request, &former_path, &project);
        plan.iter_mut().for_each(|plan| relocate(plan, &former_path, &project));
    }
    if let Some(shared) = columns.json()? {
        request.insert("after".to_owned(), shared);
    }
    let (retry_of, retried_by): (Option<_>, Option<_>) = (columns.get()?, columns.get()?);
    let (is_continued, is_continuation): (bool, bool) = (columns.get()?, columns.get()?);
    let operation = Operation {
        id: columns.get()?,
        kind: columns.get()?,
        state: columns.get()?,
        title: columns.get()?,
        label: columns.get()?,
        actor: columns.get()?,
        idempotency_key: columns.get()?,
        record: columns.get()?,
        gates: columns.json::<Vec<String>>()?.into_iter().filter(|gate| !Lock::is_lock(gate)).collect(),
        due_at: columns.get()?,
        has_terminal: columns.get()?,
        erased: columns.get()?,
        cancel_requested: columns.get()?,
        exit_code: columns.get()?,
        failure: Option::zip(columns.get()?, columns.get()?).map(|(code, message)| Failure { code, message }),
        result: columns.json()?,
        mended_by: columns.get::<Option<_>>()?.filter(|_| !is_continued),
        cpu_time: columns.get::<Option<u64>>()?.map(|micros| Span(Duration::from_micros(micros))),
        peak_memory_bytes: columns.get()?,
        output_bytes: columns.get()?,
        output_lost: columns.get()?,
        created_at: columns.get()?,
        started_at: columns.get()?,
        finished_at: columns.get()?,
        project,
        request,
        plan,
        retry_of,
        retried_by,
        continues: retry_of.filter(|_| is_continuation),
        continued_by: retried_by.filter(|_| is_continued),
        waiting_for: None,
        steps: Vec::new(),
    };
    Ok((operation, columns.get()?))
}

fn missing(reference: impl std::fmt::Display) -> Error {
    Error::not_found(format!("there is no operation {reference}"))
}

impl Db<'_> {
    /// That of its latest continuation, if it has one.
    pub(super) fn number_of(&self, id: OperationId) -> Result<u64> {
        let sql = "SELECT coalesce(latest, number) FROM operations LEFT JOIN continued ON operation = number
                   WHERE id_reversed = ?";
        self.value(sql, [reversed(id)])?.ok_or_else(|| missing(id))
    }

    pub(super) fn own_number_of(&self, id: OperationId) -> Result<u64> {
        self.value("SELECT number FROM operations WHERE id_reversed = ?", [reversed(id)])?
            .ok_or_else(|| missing(id))
    }

    /// The record of `id` itself, even if it has been continued.
    pub fn attempt(&self, id: OperationId) -> Result<Operation> {
        self.operation_numbered(self.own_number_of(id)?)
    }

    /// Its latest continuation, if it has one. That then has the first attempt's `retry_of`, so that a walk back
    /// through retries ends.
    pub fn operation(&self, id: OperationId) -> Result<Operation> {
        match self.operation_numbered(self.number_of(id)?)? {
            same if same.id == id => Ok(same),
            latest => Ok(Operation { retry_of: self.attempt(self.first_id(id)?)?.retry_of, ..latest }),
        }
    }

    pub fn operation_numbered(&self, number: u64) -> Result<Operation> {
        let (found, name) =
            self.first(&SELECT_OPERATION, [number], read_operation)?.ok_or_else(|| missing(number))?;
        let steps = name.map_or_else(|| self.steps(number), |name| Ok(vec![only_step(&found, name)]))?;
        Ok(Operation { steps, ..found })
    }

    pub fn state_of(&self, id: OperationId) -> Result<State> {
        self.value("SELECT state FROM operations WHERE number = ?", [self.number_of(id)?])?
            .ok_or_else(|| missing(id))
    }

    /// The operation that a user means by an ID or a unique ending of one, or its latest continuation.
    pub fn resolve(&self, reference: &str) -> Result<OperationId> {
        self.latest_id(self.resolve_attempt(reference)?)
    }

    fn resolve_attempt(&self, reference: &str) -> Result<OperationId> {
        if reference.eq_ignore_ascii_case("last") {
            let why = "`last` is only for reading, since it may mean another operation by the time a change arrives";
            return Err(Error::invalid(format!("{why}: give the ID")).argument("operation_id"));
        }
        let ending =
            id::ending("co", "an operation", reference).map_err(|error| error.argument("operation_id"))?;
        let sql = "SELECT id FROM operations WHERE id_reversed >= ?1 AND id_reversed < ?1 || '~' LIMIT 2";
        match self.column::<OperationId>(sql, [reversed(&ending)])?[..] {
            [] => Err(missing(reference)),
            [only] => Ok(only),
            [first, second, ..] => {
                let message =
                    format!("{reference} is the ending of both {first} and {second}; give more of the ID");
                Err(Error::invalid(message).argument("operation_id"))
            }
        }
    }

    /// The very attempt that is named, where `last` is the project's newest operation that is not a record operation.
    pub fn resolve_for_reading(&self, reference: &str, project: Option<&OsText>) -> Result<OperationId> {
        if !reference.eq_ignore_ascii_case("last") {
            return self.resolve_attempt(reference);
        }
        let newest = self.select(&Filter { project, work_only: true, ..Filter::default() }, NEWEST, 1)?;
        let place = project.map(|project| format!(" in {project}")).unwrap_or_default();
        newest
            .first()
            .map(|&(_, id)| id)
            .ok_or_else(|| Error::not_found(format!("nothing has run{place} yet")))
    }

    /// The numbers and IDs of the newest `limit` matching operations numbered below `before`.
    pub fn select(&self, filter: &Filter, before: u64, limit: usize) -> Result<Vec<(u64, OperationId)>> {
        let project: Option<ProjectId> = match filter.project.map(|path| self.project_id(path)).transpose()? {
            Some(None) => return Ok(Vec::new()),
            found => found.flatten(),
        };
        let source = match (filter.label, project) {
            (Some(_), _) => {
                "INDEXED BY operations_by_label WHERE label = ?5 AND (?4 IS NULL OR project = ?4)"
            }
            (None, Some(_)) => "INDEXED BY operations_by_project WHERE ?5 IS NULL AND project = ?4",
            (None, None) => "INDEXED BY operations_by_state WHERE ?5 IS NULL AND ?4 IS NULL",
        };
        let sql = format!(
            "SELECT number, id FROM operations {source} AND state = ?1 AND number < ?2 AND NOT (?6 AND record)
             AND number NOT IN (SELECT operation FROM continued) AND (NOT ?7 OR {MENDED_BY} IS NULL)
             ORDER BY number DESC LIMIT ?3"
        );
        // Each state is one ordered range of an index, so the cost does not grow with history.
        let mut found = Vec::new();
        for state in
            State::ALL.iter().filter(|state| filter.states.is_empty() || filter.states.contains(state))
        {
            let values = params![
                state,
                before.min(NEWEST),
                limit,
                project,
                filter.label,
                filter.work_only,
                filter.unmended
            ];
            found.extend(self.all(&sql, values, |row| Ok((row.get(0)?, row.get(1)?)))?);
        }
        found.sort_unstable_by(|a, b| b.cmp(a));
        found.truncate(limit);
        Ok(found)
    }

    /// The request that used `key` in this project, or else `id` anywhere.
    pub fn prior_request(
        &self,
        project: &OsText,
        key: &str,
        id: OperationId,
    ) -> Result<Option<PriorRequest>> {
        let read = |row: &Row| {
            let (id, project, key, kind, actor) =
                (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?);
            let mut request = json(row, 5)?;
            if let Some(old) = row.get(7)? {
                relocate_request(&mut request, &old, &project);
            }
            Ok(PriorRequest { id, project, key, kind, actor, request, answer: row.get(6)? })
        };
        // A retry's own request comes before the attempt that it made under the same key and ID.
        static SQL: LazyLock<String> = LazyLock::new(|| {
            format!("SELECT id, path, idempotency_key, ?5, actor, request, answer, NULL
                     FROM retry_requests JOIN projects ON number = project WHERE id = ?3
                   UNION ALL SELECT id, path, idempotency_key, kind, actor, request, id, {FORMER_PATH}
                     FROM operations JOIN projects ON projects.number = project WHERE id_reversed = ?4
                   UNION ALL SELECT id, path, idempotency_key, ?5, actor, request, answer, NULL
                     FROM projects JOIN retry_requests ON number = project WHERE path = ?1 AND idempotency_key = ?2
                   UNION ALL SELECT id, path, idempotency_key, kind, actor, request, id, {FORMER_PATH}
                     FROM projects JOIN operations ON projects.number = project WHERE path = ?1 AND idempotency_key = ?2")
        });
        let found = self.first(&SQL, params![project, key, id, reversed(id), RetryOperation::KIND], read)?;
        found.map(|it| Ok(PriorRequest { answer: self.latest_id(it.answer)?, ..it })).transpose()
    }

    /// The batch that queued `id`, and whether all that it queued has ended.
    pub fn batch_of(&self, id: OperationId) -> Result<Option<(OperationId, bool)>> {
        let sql = "SELECT id, NOT EXISTS (SELECT 1 FROM operations INDEXED BY operations_by_project
                       WHERE project = it.project AND state IN ('queued', 'running') AND number > it.number AND batch = it.number)
                   FROM operations it WHERE number = (SELECT batch FROM operations WHERE number = ?)";
        self.first(sql, [self.number_of(id)?], |row| row.try_into())
    }

    /// The newest attempt in the chain that `id` belongs to.
    pub fn latest_attempt(&self, mut id: OperationId) -> Result<OperationId> {
        while let Some(later) = self.value("SELECT id FROM operations WHERE retry_of = ?", [id])? {
            id = later;
        }
        Ok(id)
    }
}
