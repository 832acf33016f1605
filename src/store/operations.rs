//! Reading operations: by ID, by key, and in lists.

use std::sync::LazyLock;
use std::time::Duration;

use rusqlite::{Row, params};
use serde_json::{Map, Value};

use super::Db;
use super::moves::{FORMER_PATH, relocate, relocate_request};
use super::projects::ProjectId;
use super::queues::Lock;
use super::sql::{Json, NEWEST, json};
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

fn operation(row: &Row) -> rusqlite::Result<Operation> {
    let failure = row.get::<_, Option<_>>(14)?.zip(row.get::<_, Option<_>>(15)?);
    let mut request: Map<String, Value> = json(row, 8)?;
    if let Some(Json(after)) = row.get("shared_after")? {
        request.insert("after".to_owned(), after);
    }
    let (project, mut plan): (OsText, Option<Value>) = (row.get(2)?, json(row, 9)?);
    if let Some(old) = row.get("former_path")? {
        relocate_request(&mut request, &old, &project);
        plan.iter_mut().for_each(|plan| relocate(plan, &old, &project));
    }
    Ok(Operation {
        id: row.get(0)?,
        kind: row.get(1)?,
        project,
        state: row.get(3)?,
        title: row.get(4)?,
        label: row.get(5)?,
        actor: row.get(6)?,
        idempotency_key: row.get(7)?,
        request,
        plan,
        record: row.get(10)?,
        gates: json::<Vec<String>>(row, 11)?.into_iter().filter(|gate| !Lock::is_lock(gate)).collect(),
        due_at: row.get("due_at")?,
        has_terminal: row.get("has_terminal")?,
        erased: row.get("erased")?,
        waiting_for: None,
        cancel_requested: row.get(12)?,
        exit_code: row.get(13)?,
        failure: failure.map(|(code, message)| Failure { code, message }),
        steps: Vec::new(),
        result: json(row, 16)?,
        retry_of: row.get(17)?,
        retried_by: row.get(18)?,
        mended_by: if row.get("is_continued")? { None } else { row.get("mended_by")? },
        continues: if row.get("is_continuation")? { row.get(17)? } else { None },
        continued_by: if row.get("is_continued")? { row.get(18)? } else { None },
        cpu_time: row.get::<_, Option<u64>>("cpu_time")?.map(|micros| Span(Duration::from_micros(micros))),
        peak_memory_bytes: row.get("peak_memory")?,
        output_bytes: row.get(19)?,
        output_lost: row.get(20)?,
        created_at: row.get(21)?,
        started_at: row.get(22)?,
        finished_at: row.get(23)?,
    })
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
        static SQL: LazyLock<String> = LazyLock::new(|| {
            format!("SELECT id, kind, path, state, title, label, actor, idempotency_key, request, plan, record, gates,
                          cancel_requested, exit_code, failure_code, failure_message, result, retry_of,
                          (SELECT later.id FROM operations later WHERE later.retry_of = operations.id),
                          output_bytes, output_lost, created_at, started_at, finished_at,
                          terminal IS NOT NULL AS has_terminal,
                          due_at, erased, only_step, (SELECT first.request -> 'after' FROM operations first
                                   WHERE first.number = operations.batch + 1 AND first.retry_of IS NULL) AS shared_after, {FORMER_PATH} AS former_path,
                          {MENDED_BY} AS mended_by, cpu_time, peak_memory, operations.number IN (SELECT operation FROM continued) AS is_continued,
                          EXISTS (SELECT 1 FROM continued WHERE operation < operations.number AND latest = coalesce(
                              (SELECT latest FROM continued WHERE operation = operations.number), operations.number
                          )) AS is_continuation
                   FROM operations JOIN projects ON projects.number = project WHERE operations.number = ?")
        });
        let read = |row: &Row| Ok((operation(row)?, row.get::<_, Option<String>>("only_step")?));
        let (found, name) = self.first(&SQL, [number], read)?.ok_or_else(|| missing(number))?;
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
