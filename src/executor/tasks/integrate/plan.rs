//! What an integration records, so that a retry or a continuation goes on from where it stopped.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::contract::task::{IntegrationPlan, TaskId};
use crate::contract::{Failure, FailureCode, Operation, Result, is_default, json, to_json};
use crate::executor::Run;
use crate::executor::action::stored_plan;
use crate::executor::tasks::preparation::Preparation;
use crate::git::Upstream;
use crate::store::Db;

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    #[serde(default)]
    pub tasks: Vec<Entry>,
    #[serde(default)]
    pub target_branch: String,
    /// The operator named these tasks.
    #[serde(default)]
    pub may_change_checks: bool,
    #[serde(flatten)]
    pub preparation: Preparation,
    /// The branch's tip when the operation's turn came.
    pub expected_tip: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub push: Option<Push>,
    /// The branch's next tip, once every task has a verdict. There is none if it is to stay where it is.
    pub candidate_commit: Option<String>,
    #[serde(default)]
    pub verified: bool,
    #[serde(default)]
    pub progress: Progress,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub task_id: TaskId,
    /// What was submitted at acceptance. A later submission has not been reviewed.
    pub submitted_commit: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_checks: Vec<String>,
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Lands(Landing),
    Refused(Refusal),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Landing {
    pub plan: IntegrationPlan,
    /// It adds commits to the branch.
    pub is_new: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Refusal {
    pub failure: Failure,
    /// What its owner should do, if the work is at fault.
    pub advice: Option<String>,
    /// The end of a failed check's output. It is not stored, since it may hold secrets.
    #[serde(skip)]
    pub output: String,
    /// The owner has been told, and may be at work again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_handed_back: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Push {
    pub upstream: Upstream,
    pub expected_tip: String,
    /// The newer of that and the local tip, on which the submissions are stacked.
    pub start: String,
}

/// The answers that the search has had.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    /// By [`join_key`].
    pub joins: BTreeMap<String, Landing>,
    pub passed: BTreeSet<String>,
    pub failed: BTreeMap<String, Refusal>,
    /// The base has been checked without caches.
    pub has_cleared_caches: bool,
    pub checks_ended: u32,
    /// The commit whose check has begun and not ended.
    pub checking: Option<String>,
}

pub fn join_key(submission: usize, onto: &str) -> String {
    format!("{submission} onto {onto}")
}

impl Refusal {
    pub fn blameless(code: FailureCode, message: String) -> Self {
        Self {
            failure: Failure { code, message },
            advice: None,
            output: String::new(),
            is_handed_back: false,
        }
    }

    pub fn blaming(failure: Failure, advice: String, output: String) -> Self {
        Self { failure, advice: Some(advice), output, is_handed_back: false }
    }
}

impl Entry {
    pub fn new(task_id: TaskId, submitted_commit: String) -> Self {
        Self { task_id, submitted_commit, changed_checks: Vec::new(), verdict: None }
    }

    pub fn landing(&self) -> Option<&Landing> {
        match &self.verdict {
            Some(Verdict::Lands(landing)) => Some(landing),
            _ => None,
        }
    }
}

impl Plan {
    pub fn new(
        tasks: Vec<Entry>,
        target_branch: String,
        may_change_checks: bool,
        preparation: Preparation,
    ) -> Self {
        Self {
            tasks,
            target_branch,
            may_change_checks,
            preparation,
            expected_tip: None,
            push: None,
            candidate_commit: None,
            verified: false,
            progress: Progress::default(),
        }
    }

    pub fn of(db: &Db, operation: &Operation) -> Result<Self> {
        let mut plan: Self = stored_plan(operation)?;
        if plan.tasks.is_empty() {
            plan.upgrade(db, operation)?;
        }
        Ok(plan)
    }

    /// 0.1.0 stored its one task, and how that was joined, beside the other fields.
    fn upgrade(&mut self, db: &Db, operation: &Operation) -> Result<()> {
        #[derive(Deserialize)]
        struct Single {
            task_id: TaskId,
            requested_commit: String,
        }
        let Single { task_id, requested_commit } = stored_plan(operation)?;
        let joined = operation.plan.as_ref().and_then(|it| json::read::<IntegrationPlan>(it).ok());
        let joined = joined
            .filter(|it| it.candidate_commit.is_some() && (it.verified || !self.preparation.verifies()));
        self.candidate_commit = joined.as_ref().and_then(|it| it.candidate_commit.clone());
        self.target_branch = db.task(task_id)?.base.unwrap_or_default();
        let verdict = joined.map(|plan| Verdict::Lands(Landing { plan, is_new: true }));
        self.tasks = vec![Entry { verdict, ..Entry::new(task_id, requested_commit) }];
        Ok(())
    }

    pub fn save(&self, run: &Run) -> Result<()> {
        let (id, plan) = (run.operation().id, to_json(self));
        run.host().store.write(move |tx| tx.set_plan(id, &plan))
    }

    /// The commit on which the submissions are stacked.
    pub fn start(&self) -> String {
        self.push.as_ref().map(|it| &it.start).or(self.expected_tip.as_ref()).cloned().unwrap_or_default()
    }

    pub fn landings(&self) -> Vec<IntegrationPlan> {
        self.tasks.iter().filter_map(|it| Some(it.landing()?.plan.clone())).collect()
    }
}

impl Progress {
    /// A retry checks again what failed.
    pub fn forget_failures(&mut self) {
        *self = Self {
            joins: std::mem::take(&mut self.joins),
            passed: std::mem::take(&mut self.passed),
            ..Self::default()
        };
    }
}
