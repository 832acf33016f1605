//! Finding which submissions can land together, in few checks. It starts no program itself.

use std::collections::VecDeque;

/// What a search asks. The same question may be asked again, and must then be cheap.
pub trait Oracle {
    type Commit: Clone + PartialEq;
    /// Why a submission does not land.
    type Reason: Clone;
    type Error;

    /// The result of joining a submission to `onto`, which is `onto` itself if that holds the work already.
    fn join(&mut self, submission: usize, onto: &Self::Commit) -> Answer<Self::Commit, Self>;

    fn check(&mut self, commit: &Self::Commit) -> Answer<(), Self>;

    /// It may find that earlier failures were false, and forget them.
    fn check_base(&mut self) -> Answer<(), Self>;
}

pub type Answer<T, O> = Result<Result<T, <O as Oracle>::Reason>, <O as Oracle>::Error>;

/// A submission, and the commit that it gives or why it does not land.
type Link<O> = (usize, Result<<O as Oracle>::Commit, <O as Oracle>::Reason>);

/// Decides on submissions `0..count`. Those that land come in the order in which they are stacked on `base`, and the
/// last commit of those has passed the check unless it is `base`.
pub fn search<O: Oracle>(oracle: &mut O, base: &O::Commit, count: usize) -> Result<Vec<Link<O>>, O::Error> {
    let (mut decided, mut pending) = (Vec::<Link<O>>::new(), VecDeque::from_iter(0..count));
    while !pending.is_empty() {
        let tip = top_of(&decided).unwrap_or(base).clone();
        let mut stack = stack_on(oracle, &tip, &pending)?;
        let top = top_of(&stack).unwrap_or(&tip).clone();
        if top != tip && oracle.check(&top)?.is_err() {
            match if tip == *base { oracle.check_base()? } else { Ok(()) } {
                Ok(()) => cut_after_first_failure(oracle, &tip, &mut stack)?,
                Err(broken) => stack = find_repair(oracle, base, &pending, &broken)?,
            }
        }
        // The rest are joined again, since even a conflict may have been with one that does not land.
        pending.retain(|&submission| stack.iter().all(|link| link.0 != submission));
        decided.append(&mut stack);
    }
    Ok(decided)
}

fn top_of<C, R>(stack: &[(usize, Result<C, R>)]) -> Option<&C> {
    stack.iter().rev().find_map(|link| link.1.as_ref().ok())
}

fn stack_on<O: Oracle>(
    oracle: &mut O,
    tip: &O::Commit,
    pending: &VecDeque<usize>,
) -> Result<Vec<Link<O>>, O::Error> {
    let mut stack = Vec::new();
    for &submission in pending {
        let joined = oracle.join(submission, top_of(&stack).unwrap_or(tip))?;
        stack.push((submission, joined));
    }
    Ok(stack)
}

/// Bisects for a submission that fails on top of a commit that passes, as `tip` does.
fn cut_after_first_failure<O: Oracle>(
    oracle: &mut O,
    tip: &O::Commit,
    stack: &mut Vec<Link<O>>,
) -> Result<(), O::Error> {
    let commits = stack.iter().enumerate().filter_map(|(at, link)| Some((at, link.1.as_ref().ok()?)));
    let mut commits = Vec::from_iter(commits.filter(|&(_, commit)| commit != tip));
    commits.dedup_by_key(|&mut (_, commit)| commit);
    let (mut suspects, mut culprit) = (&commits[..], None);
    // The top comes first, in case its failure has been forgotten.
    let mut next = suspects.len().saturating_sub(1);
    while let Some(&(at, commit)) = suspects.get(next) {
        match oracle.check(commit)? {
            Ok(()) => suspects = &suspects[next + 1..],
            Err(reason) => (suspects, culprit) = (&suspects[..next], Some((at, reason))),
        }
        next = suspects.len() / 2;
    }
    if let Some((at, reason)) = culprit {
        stack.truncate(at + 1);
        stack[at].1 = Err(reason);
    }
    Ok(())
}

/// The first submission that passes alone on a broken base. Without one, it decides on all, and blames none for failing.
fn find_repair<O: Oracle>(
    oracle: &mut O,
    base: &O::Commit,
    pending: &VecDeque<usize>,
    broken: &O::Reason,
) -> Result<Vec<Link<O>>, O::Error> {
    let mut tried = Vec::new();
    for &submission in pending {
        let outcome = match oracle.join(submission, base)? {
            Ok(commit) if commit != *base => match oracle.check(&commit)? {
                Ok(()) => return Ok(vec![(submission, Ok(commit))]),
                Err(_) => Err(broken.clone()),
            },
            other => other,
        };
        tried.push((submission, outcome));
    }
    Ok(tried)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::convert::Infallible;

    use super::*;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Change {
        Good,
        Bad,
        Empty,
        Repair,
        /// It conflicts with the submission before it.
        Clash,
    }
    use Change::*;

    /// A commit is the submissions that it holds.
    struct Model {
        changes: Vec<Change>,
        is_broken: bool,
        checked: BTreeSet<Vec<usize>>,
    }

    impl Model {
        fn passes(&self, commit: &[usize]) -> bool {
            let has = |change| commit.iter().any(|&it| self.changes[it] == change);
            !has(Bad) && (!self.is_broken || has(Repair))
        }
    }

    impl Oracle for Model {
        type Commit = Vec<usize>;
        type Reason = &'static str;
        type Error = Infallible;

        fn join(&mut self, submission: usize, onto: &Vec<usize>) -> Answer<Vec<usize>, Self> {
            Ok(match self.changes[submission] {
                Empty => Ok(onto.clone()),
                Clash if onto.contains(&submission.wrapping_sub(1)) => Err("conflict"),
                _ => Ok([&onto[..], &[submission]].concat()),
            })
        }

        fn check(&mut self, commit: &Vec<usize>) -> Answer<(), Self> {
            self.checked.insert(commit.clone());
            Ok(if self.passes(commit) { Ok(()) } else { Err("failed") })
        }

        fn check_base(&mut self) -> Answer<(), Self> {
            Ok(if self.is_broken { Err("broken") } else { Ok(()) })
        }
    }

    fn run(changes: &[Change], is_broken: bool) -> (Model, Vec<Link<Model>>) {
        let mut model = Model { changes: changes.to_vec(), is_broken, checked: BTreeSet::new() };
        let Ok(decided) = search(&mut model, &Vec::new(), changes.len());
        (model, decided)
    }

    #[test]
    fn in_every_queue_of_five_what_lands_has_passed_and_no_one_is_blamed_wrongly() {
        for (number, is_broken) in (0..5usize.pow(5)).flat_map(|it| [(it, false), (it, true)]) {
            let changes =
                [0, 1, 2, 3, 4].map(|at| [Good, Bad, Empty, Repair, Clash][number / 5usize.pow(at) % 5]);
            let (model, decided) = run(&changes, is_broken);
            let landed = top_of(&decided).cloned().unwrap_or_default();
            let case = format!("{changes:?} {is_broken}: {decided:?}");
            assert!(landed.is_empty() || model.passes(&landed) && model.checked.contains(&landed), "{case}");
            assert!(decided.len() == 5 && (0..5).all(|it| decided.iter().any(|link| link.0 == it)), "{case}");
            for (submission, outcome) in &decided {
                let is_right = match outcome {
                    Ok(_) => landed.contains(submission) || changes[*submission] == Empty,
                    Err("conflict") => landed.contains(&(submission - 1)),
                    Err("failed") => changes[*submission] == Bad,
                    Err(_) => is_broken && !changes.contains(&Repair),
                };
                assert!(is_right, "{submission} in {case}");
            }
        }
    }

    #[test]
    fn good_submissions_take_one_check_and_a_bad_one_a_few_more() {
        assert_eq!(run(&[Good; 64], false).0.checked.len(), 1);
        for bad in 0..64 {
            let mut changes = [Good; 64];
            changes[bad] = Bad;
            assert!(run(&changes, false).0.checked.len() <= 8);
        }
    }
}
