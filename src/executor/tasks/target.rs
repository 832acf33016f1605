//! Moving the target branch together with its checkout, and settling a move that was cut short.

use std::fs;

use super::checkout_update::{CheckoutUpdate, release_abandoned_lock};
use super::git::{branch_ref, brief};
use super::repository::Checkout;
use super::worktree::Turn;
use crate::contract::fields::to_fields;
use crate::contract::task::{Assignment, AssignmentState, IntegrationPlan};
use crate::contract::{Error, FailureCode, OperationId, OsText, Result};
use crate::executor::{Halt, Run};
use crate::hooks;
use crate::platform::home::canonical;
use crate::store::{Db, Tx};

/// A branch as it was at one moment.
pub struct Target {
    pub tip: String,
    /// Where it is checked out, which only `git worktree add --force` makes more than one place.
    checkouts: Vec<Checkout>,
}

impl Target {
    pub fn look_up(run: &mut Run, main: &Checkout, branch: &str) -> Result<Option<Self>, Halt> {
        let name = branch_ref(branch);
        if let Some(checked_out) = Self::among_worktrees(run, main, &name)? {
            return Ok(Some(checked_out));
        }
        let format = "--format=%(refname) %(objectname) %(symref)";
        let found = main.git(["for-each-ref", "--count=1", format, &name]).shielded().text(run)?;
        let mut fields = found.split(' ');
        let (Some(tip), real) = (fields.next().filter(|&it| it == name).and(fields.next()), fields.next())
        else {
            return Ok(None);
        };
        // Git names no checkout for an alias, such as one that a rename has left.
        match real.and_then(|real| real.strip_prefix("refs/heads/")) {
            Some(real) => Self::look_up(run, main, real),
            None => Ok(Some(Self { tip: tip.to_owned(), checkouts: Vec::new() })),
        }
    }

    fn among_worktrees(run: &mut Run, main: &Checkout, name: &str) -> Result<Option<Self>, Halt> {
        let turn = Turn::at_register(main);
        let listing = main.git(["worktree", "list", "--porcelain"]).shielded().output(run)?;
        drop(turn);
        let (mut place, mut tip, mut target) = (Vec::new(), &b""[..], None::<Self>);
        for line in listing.split(|&byte| byte == b'\n') {
            if let Some(path) = line.strip_prefix(b"worktree ") {
                place = path.to_vec();
            } else if let Some(commit) = line.strip_prefix(b"HEAD ") {
                tip = commit;
            } else if line.strip_prefix(b"branch ") != Some(name.as_bytes()) {
                // Before git 2.36 the listing has no way to escape a newline in a path.
                place.extend([b"\n", line].concat());
            } else if tip.iter().any(|&digit| digit != b'0') {
                let checkout = match canonical(OsText::from_bytes(&*place).path()) {
                    // That is how git names a main worktree whose git directory is elsewhere.
                    place if place == main.git_dir => Some(main.clone()),
                    // Another repository may have taken the place of a deleted one.
                    place => Checkout::at(&place)
                        .filter(|it| canonical(&it.common_dir()) == canonical(&main.common_dir())),
                };
                let tip = String::from_utf8_lossy(tip).into_owned();
                target.get_or_insert(Self { tip, checkouts: Vec::new() }).checkouts.extend(checkout);
            }
        }
        Ok(target)
    }

    /// Fails unless the target is where `plan` found it.
    pub fn as_planned(run: &mut Run, main: &Checkout, plan: &IntegrationPlan) -> Result<Self, Halt> {
        let (branch, expected) = (&plan.target_branch, brief(&plan.expected_tip));
        let what = match Self::look_up(run, main, branch)? {
            Some(target) if target.tip == plan.expected_tip => return Ok(target),
            Some(target) => format!("has moved from {expected} to {}", brief(&target.tip)),
            None => "has been deleted".to_owned(),
        };
        let message = format!("{branch} {what} since this was planned; a new `coyard integrate` plans again");
        Err(Halt::failed(FailureCode::TargetMoved, message))
    }

    /// Only one checkout can follow the branch. In another, the next commit would undo the integration.
    fn only_checkout(&self, branch: &str) -> Result<Option<&Checkout>, Halt> {
        if let [one, other, ..] = &self.checkouts[..] {
            let (one, other) = (one.root.display(), other.root.display());
            let message = format!(
                "{branch} is checked out in both {one} and {other}; run `git switch --detach` in one"
            );
            return Err(Halt::failed(FailureCode::LocalChanges, message));
        }
        Ok(self.checkouts.first())
    }
}

/// Whether `commit` is on `branch`.
pub fn holds(run: &mut Run, main: &Checkout, branch: &str, commit: &str) -> Result<bool, Halt> {
    main.git(["merge-base", "--is-ancestor", commit, &branch_ref(branch)]).shielded().succeeds(run)
}

/// The assignment's integration, unless it has been taken off the target since. Commits that were only rebased,
/// as by `git pull --rebase`, still count.
pub fn standing_integration<'a>(
    run: &mut Run,
    main: &Checkout,
    work: &'a Assignment,
) -> Result<Option<&'a IntegrationPlan>, Halt> {
    let Some(plan) = &work.integration else { return Ok(None) };
    let range = format!(
        "{}...{}",
        branch_ref(&plan.target_branch),
        plan.candidate_commit.as_deref().unwrap_or_default()
    );
    let missing = main.git(["rev-list", "--cherry-pick", "--right-only", "--no-merges", &range, "--"]);
    Ok(missing.attempt(run)?.is_ok_and(|commits| commits.is_empty()).then_some(plan))
}

/// A branch that is being rebased counts as checked out nowhere, and would be reset when the rebase ends.
fn check_not_being_rebased(main: &Checkout, branch: &str) -> Result<(), Halt> {
    let mut notes =
        main.git_dirs().flat_map(|it| [it.join("rebase-merge/head-name"), it.join("rebase-apply/head-name")]);
    if notes.any(|note| fs::read_to_string(note).is_ok_and(|name| name.trim_end() == branch_ref(branch))) {
        let message = format!("{branch} is being rebased; finish or abort that first");
        return Err(Halt::failed(FailureCode::LocalChanges, message));
    }
    Ok(())
}

/// Records that the target holds the plan's candidate.
pub fn record_applied(tx: &Tx, plan: &IntegrationPlan, by: OperationId) -> Result<()> {
    let assignment = tx.assignment(plan.assignment_id)?;
    if assignment.state != AssignmentState::Submitted
        || assignment.submitted_commit() != Some(&plan.submitted_commit)
    {
        return Ok(());
    }
    let integrated = tx.change_assignment(assignment.id, by, |it| {
        (it.state, it.integration, it.feedback) = (AssignmentState::Integrated, Some(plan.clone()), None);
    });
    integrated.map(drop)
}

/// Fails unless what `plan` integrates is still submitted.
pub fn check_submitted(db: &Db, plan: &IntegrationPlan) -> Result<()> {
    let now = db.assignment(plan.assignment_id)?;
    match now.state {
        AssignmentState::Submitted if now.submitted_commit() == Some(&plan.submitted_commit) => Ok(()),
        AssignmentState::Submitted => Err(replaced()),
        state => Err(Error::conflict(format!("the submission no longer stands: its assignment is {state}"))),
    }
}

pub fn replaced() -> Error {
    Error::conflict("the submission has been replaced; a new `coyard integrate` takes the new one")
}

/// Adds what an integration resolved on getting the gate to its operation's plan.
pub fn save_plan(tx: &Tx, id: OperationId, resolved: &IntegrationPlan) -> Result<()> {
    let mut plan = to_fields(&tx.operation(id)?.plan);
    plan.extend(to_fields(resolved));
    tx.set_plan(id, &plan.into())
}

fn conclude(run: &Run, planned_by: OperationId, plan: &IntegrationPlan, was_applied: bool) -> Result<()> {
    let (plan, by) = (plan.clone(), run.operation().id);
    run.host().store.write(move |tx| {
        tx.settle_plan(planned_by)?;
        if was_applied { record_applied(tx, &plan, by) } else { Ok(()) }
    })
}

/// How a move ended that did not succeed.
enum Failed {
    /// The branch and its checkout are as they were.
    Cleanly(Halt),
    Midway(Halt),
}

impl From<Halt> for Failed {
    fn from(halt: Halt) -> Self {
        Self::Cleanly(halt)
    }
}

/// Moves the target to `candidate`. `seen` is the target as it was when last looked at.
pub fn apply(
    run: &mut Run,
    main: &Checkout,
    plan: &IntegrationPlan,
    candidate: &str,
    seen: Target,
) -> Result<(), Halt> {
    run.check()?;
    let (project, id, intent) = (run.operation().project.clone(), run.operation().id, plan.clone());
    run.host().store.write(move |tx| {
        check_submitted(tx, &intent)?;
        tx.begin_applying(&project, id, &intent)?;
        save_plan(tx, id, &intent)
    })?;
    hooks::point("integrate.before_lock");
    match move_together(run, main, plan, candidate, seen) {
        Ok(()) => Ok(conclude(run, id, plan, true)?),
        Err(Failed::Cleanly(halt)) => {
            conclude(run, id, plan, false).map_or_else(|error| Err(error.into()), |()| Err(halt))
        }
        Err(Failed::Midway(halt)) => Err(unfinished(plan, halt)),
    }
}

fn move_together(
    run: &mut Run,
    main: &Checkout,
    plan: &IntegrationPlan,
    new: &str,
    mut seen: Target,
) -> Result<(), Failed> {
    let (branch, old, id) = (&plan.target_branch, plan.expected_tip.as_str(), run.operation().id);
    // Only with its index locked is a checkout sure to stay on the branch.
    let (checkout, update) = loop {
        let checkout = seen.only_checkout(branch)?.cloned();
        let update = checkout.clone().map(|it| CheckoutUpdate::lock(run, it, id, old, new)).transpose()?;
        let now = Target::as_planned(run, main, plan)?;
        if now.only_checkout(branch)?.map(|it| &it.git_dir) == checkout.as_ref().map(|it| &it.git_dir) {
            break (checkout, update);
        }
        seen = now;
    };
    check_not_being_rebased(main, branch)?;
    update.as_ref().map(|update| update.check(run)).transpose()?;
    let swap = |run: &mut Run, from: &str, to: &str, why: &str| {
        let (place, why) = (checkout.as_ref().unwrap_or(main), format!("coyard {why} {id}"));
        place.git(["update-ref", "-m", &why, &branch_ref(branch), to, from]).shielded().run(run)
    };
    hooks::point("integrate.before_move");
    if let Err(halt) = swap(run, old, new, "integrate")
        && !holds(run, main, branch, new).map_err(Failed::Midway)?
    {
        Target::as_planned(run, main, plan)?;
        return Err(halt.into());
    }
    hooks::point("integrate.after_move");
    if let Some(update) = update
        && let Err(halt) = update.write(run)
    {
        let undone = update.undo(run).and_then(|()| swap(run, new, old, "undo"));
        return Err(if undone.is_ok() { Failed::Cleanly(halt) } else { Failed::Midway(halt) });
    }
    hooks::point("integrate.after_checkout");
    Ok(())
}

fn unfinished(plan: &IntegrationPlan, halt: Halt) -> Halt {
    let Some(cause) = halt.failure() else { return halt };
    let message = format!(
        "{} has moved, but its checkout could not follow: {}. Commit nothing there; put that right, and integrate again",
        plan.target_branch, cause.message
    );
    Halt::failed(cause.code, message)
}

/// Finds out how far each interrupted plan of the project got, and finishes those that moved their target.
pub fn settle(run: &mut Run, main: &Checkout) -> Result<(), Halt> {
    for (planned_by, plan) in run.host().store.read(|db| db.unsettled_plans(&run.operation().project))? {
        let (branch, candidate) = (&plan.target_branch, plan.candidate_commit.as_deref().unwrap_or_default());
        hooks::point("integrate.before_settling");
        let was_applied = holds(run, main, branch, candidate)?;
        // If it has moved further, whoever moved it has brought the checkout along.
        let target = Target::look_up(run, main, branch)?.filter(|target| target.tip == candidate);
        if let Some(checkout) = target.and_then(|target| target.checkouts.into_iter().next()) {
            CheckoutUpdate::lock(run, checkout, planned_by, &plan.expected_tip, candidate)
                .and_then(|update| update.resume(run))
                .map_err(|halt| unfinished(&plan, halt))?;
        }
        main.git_dirs().for_each(|git_dir| release_abandoned_lock(&git_dir, planned_by));
        conclude(run, planned_by, &plan, was_applied)?;
        let outcome = if was_applied { "had moved" } else { "had not moved" };
        run.say(format_args!("the interrupted integration {planned_by} {outcome} {branch}"));
    }
    Ok(())
}
