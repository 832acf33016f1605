//! Moving a branch together with its checkout, and finishing a move that was interrupted.

use std::fs;

use super::checkout_update::{self, CheckoutUpdate};
use super::durability::SYNC_REFERENCES;
use super::{Branch, Checkout, Error, Result, Runner, branch_ref};
use crate::hooks;

pub struct BranchMove {
    pub branch: String,
    pub old: String,
    pub new: String,
    /// Names the move in the reflog and in the index's lock.
    pub owner: String,
}

pub enum MoveError {
    /// The branch and its checkout are as they were.
    Unchanged(Error),
    /// It is left for [`BranchMove::finish`].
    Incomplete(Error),
}

impl From<Error> for MoveError {
    fn from(error: Error) -> Self {
        Self::Unchanged(error)
    }
}

impl BranchMove {
    /// Moves the branch if it is still at `old`, and returns once that is on disk. `seen` is the branch as it was when
    /// last looked up.
    pub fn apply(&self, run: &mut dyn Runner, main: &Checkout, seen: Branch) -> Result<(), MoveError> {
        let Self { branch, old, new, owner } = self;
        main.sync_objects(run, new, std::slice::from_ref(old))?;
        let update = self.lock_checkout(run, main, seen)?;
        let swap = |run: &mut dyn Runner, from: &str, to: &str, verb: &str| {
            let checkout = update.as_ref().map_or(main, CheckoutUpdate::checkout);
            let reason = format!("coyard {verb} {owner}");
            checkout
                .git(["update-ref", "-m", &reason, &branch_ref(branch), to, from])
                .settings(SYNC_REFERENCES)
                .shielded()
                .run(run)
        };
        hooks::point("integrate.before_move");
        if let Err(error) = swap(run, old, new, "integrate")
            && !main.contains(run, &branch_ref(branch), new).map_err(|it| self.incomplete(it))?
        {
            Branch::expect(run, main, branch, old)?;
            return Err(error.into());
        }
        main.sync_ref(&branch_ref(branch)).map_err(|it| self.incomplete(it))?;
        hooks::point("integrate.after_move");
        if let Some(update) = &update
            && let Err(error) = update.write(run)
        {
            let undone = update.undo(run).and_then(|()| swap(run, new, old, "undo"));
            let undone = undone.and_then(|()| main.sync_ref(&branch_ref(branch)));
            return Err(if undone.is_ok() { error.into() } else { self.incomplete(error) });
        }
        hooks::point("integrate.after_checkout");
        update.map_or(Ok(()), CheckoutUpdate::unlock).map_err(|it| self.incomplete(it))
    }

    /// Fails if the move would, as things are now.
    pub fn check(&self, run: &mut dyn Runner, main: &Checkout, seen: Branch) -> Result<()> {
        self.lock_checkout(run, main, seen).map(drop)
    }

    /// Locks the index of the branch's checkout, if it has one. Fails if anything is in the way of the move.
    fn lock_checkout(
        &self,
        run: &mut dyn Runner,
        main: &Checkout,
        mut seen: Branch,
    ) -> Result<Option<CheckoutUpdate>> {
        // A checkout is only sure to stay on the branch once its index is locked.
        let update = loop {
            let checkout = self.only_checkout(&seen)?;
            let update = checkout.cloned().map(|it| CheckoutUpdate::lock(it, self)).transpose()?;
            let now = Branch::expect(run, main, &self.branch, &self.old)?;
            if self.only_checkout(&now)?.map(|it| &it.git_dir) == checkout.map(|it| &it.git_dir) {
                break update;
            }
            seen = now;
        };
        check_not_being_rebased(main, &self.branch)?;
        update.iter().try_for_each(|update| update.check(run))?;
        Ok(update)
    }

    /// Only one checkout can follow the branch. In another, the next commit would undo the move.
    fn only_checkout<'a>(&self, branch: &'a Branch) -> Result<Option<&'a Checkout>> {
        if let [one, other, ..] = &branch.checkouts[..] {
            let (name, one, other) = (&self.branch, one.root.display(), other.root.display());
            return Err(Error::local_changes(format!(
                "{name} is checked out in both {one} and {other}; run `git switch --detach` in one"
            )));
        }
        Ok(branch.checkouts.first())
    }

    /// After an interruption, updates the checkout if the branch had moved, and unlocks it. True if it had moved.
    pub fn finish(&self, run: &mut dyn Runner, main: &Checkout) -> Result<bool> {
        let has_moved = main.contains(run, &branch_ref(&self.branch), &self.new)?;
        main.sync_ref(&branch_ref(&self.branch))?;
        // Whoever has moved it further has also updated the checkout.
        let branch = Branch::look_up(run, main, &self.branch)?.filter(|it| it.tip == self.new);
        if let Some(checkout) = branch.and_then(|it| it.checkouts.into_iter().next()) {
            let resumed = CheckoutUpdate::lock(checkout, self)
                .and_then(|update| update.resume(run).and_then(|()| update.unlock()));
            resumed.map_err(|error| self.explain_incomplete(error))?;
        }
        main.git_dirs().for_each(|git_dir| checkout_update::unlock(&git_dir, &self.owner));
        Ok(has_moved)
    }

    fn incomplete(&self, error: Error) -> MoveError {
        MoveError::Incomplete(self.explain_incomplete(error))
    }

    fn explain_incomplete(&self, error: Error) -> Error {
        error.map_message(|cause| format!(
            "{} has moved, but its checkout could not be updated: {cause}. Commit nothing there; fix that, and integrate again",
            self.branch
        ))
    }
}

/// A branch that is being rebased counts as checked out nowhere, and would be reset when the rebase ends.
fn check_not_being_rebased(main: &Checkout, branch: &str) -> Result<()> {
    let mut notes =
        main.git_dirs().flat_map(|it| [it.join("rebase-merge/head-name"), it.join("rebase-apply/head-name")]);
    if notes.any(|note| fs::read_to_string(note).is_ok_and(|name| name.trim_end() == branch_ref(branch))) {
        let message = format!("{branch} is being rebased; finish or abort that first");
        return Err(Error::local_changes(message));
    }
    Ok(())
}
