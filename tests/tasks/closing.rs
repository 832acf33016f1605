//! Closing and cancelling, and which worktrees survive them.

use crate::repository::{Repository, mentions, text};
use crate::support::{Watched, json};

#[test]
fn commits_must_be_integrated_unless_the_operator_overrides() {
    let repo = Repository::new();
    let work = repo.worked("echo new > a");
    mentions(&repo.close(&work.task).error(5), "no submission");
    repo.submit(&work).args(["--commit"]).ok();
    mentions(&repo.close(&work.task).error(5), "integrate it first");
    let closed = repo.close(&work.task).args(["--override", "Superseded"]).data();
    assert_eq!(closed["kept_worktrees"][0]["reason"], "it has commits that are not on main");
    assert_eq!(repo.document("task", &work.task)["closure"]["override_reason"], "Superseded");
    repo.has_worktrees(1);
    repo.close(&work.task).error(5);
    repo.coyard(["task", "cancel", &work.task]).error(5);
}

#[test]
fn work_without_commits_or_merged_by_hand_needs_no_integration() {
    let repo = Repository::new();
    let [research, merged] = [":", "echo new > a"].map(|script| repo.submitted(script));
    repo.sh(&format!("git merge -q {}", merged.branch));
    for work in [research, merged] {
        assert_eq!(repo.close(&work.task).cwd(&work.worktree).data()["kept_worktrees"], json!([]));
        repo.coyard(["task", "path", &work.task]).error(4);
    }
    repo.has_worktrees(0);
}

#[test]
fn a_worktree_that_holds_anything_more_is_kept() {
    let repo = Repository::new();
    let nested = "git clone -q . lib; git add lib";
    let cases = [
        (":", "echo more > a", "uncommitted changes: a"),
        (":", "mkdir new; touch new/file", "uncommitted changes: new/file"),
        (":", "git commit -q --allow-empty -m more", "commits"),
        (":", "git checkout -q --detach; git commit -q --allow-empty -m more", "commits"),
        (":", "git commit -q --allow-empty -m more; git checkout -q --detach HEAD^", "commits"),
        (":", "git update-index --assume-unchanged a b; echo more > a", "uncommitted changes: a"),
        (":", "git update-index --skip-worktree a b; echo more > b", "uncommitted changes: b"),
        (":", "git worktree lock .", "locked"),
        (nested, "cd lib; git branch more $(git commit-tree -m more HEAD^{tree})", "repository inside"),
    ];
    for (number, (before, after, reason)) in cases.into_iter().enumerate() {
        let work = repo.submitted(&format!("touch {number}; {before}"));
        repo.integrate(&work).ok();
        repo.sh_in(&work.worktree, after);
        let kept = text(&repo.close(&work.task).data()["kept_worktrees"][0]["reason"]);
        assert!(kept.contains(reason), "{after}: {kept}");
    }
    repo.has_worktrees(cases.len());
}

#[test]
fn cancelling_removes_only_a_worktree_without_work() {
    let repo = Repository::new();
    let [idle, busy] = [":", "echo half > draft"].map(|script| repo.worked(script));
    for work in [&idle, &busy] {
        assert_eq!(repo.coyard(["task", "cancel", &work.task]).data()["state"], "cancelled");
    }
    repo.quiesce();
    assert!(!idle.worktree.exists() && busy.worktree.join("draft").exists());
    repo.coyard(["logs"]).ok().said("uncommitted changes: draft");
    assert_eq!(repo.coyard(["task", "diff", &idle.task]).data()["text"], "");
    repo.has_worktrees(1);
}

#[test]
fn a_worktree_is_removed_only_after_what_is_running_in_it() {
    let repo = Repository::new();
    let (work, mut latch) = (repo.submitted("echo new > a"), repo.latch("build"));
    let build = format!("{}; cat a", latch.wait());
    let build = repo.coyard(["run", "--", "sh", "-c", &build]).cwd(&work.worktree).spawn();
    latch.reached();
    repo.integrate(&work).args(["--close"]).ok().printed("still running there");
    latch.release();
    build.finish().exits(0).printed("new");
    repo.quiesce();
    repo.has_worktrees(0);
}

#[test]
fn recovering_a_task_is_no_way_around_integrating_it() {
    let repo = Repository::new();
    let work = repo.worked("git commit -q --allow-empty -m work");
    repo.coyard(["task", "recover", &work.task]).ok();
    mentions(&repo.close(&work.task).error(5), "--override");
}

#[test]
fn closing_stops_the_worktrees_services_even_if_it_is_kept() {
    let repo = Repository::with("[services.idle]\nrun = 'exec sleep 600'");
    for script in [":", "touch more"] {
        let work = repo.submitted(":");
        repo.sh_in(&work.worktree, &format!("coyard up; {script}"));
        let pid = repo.coyard(["ps"]).cwd(&work.worktree).data()["items"][0]["pid"].as_i64().unwrap();
        let service = Watched::new(pid as i32);
        repo.close(&work.task).ok();
        assert!(!service.is_alive());
    }
    repo.has_worktrees(1);
}

#[test]
fn a_lead_cannot_override() {
    let repo = Repository::new();
    let (work, lead) = (repo.submitted("echo new > a"), repo.add_agent("lee", "lead"));
    repo.close(&work.task).args(["--override", "trust me"]).env("COYARD_TOKEN_FILE", lead).error(6);
    assert_eq!(repo.state(&work.task), "submitted");
}

#[test]
fn a_spawned_agents_worktree_goes_when_the_agent_does() {
    let repo = Repository::new();
    let mut latch = repo.latch("agent");
    let script = format!("coyard task submit $TASK --summary nothing; {}; cat a", latch.wait());
    repo.write(
        "coyard.toml",
        format!("[providers.mine]\ncommand = ['sh', '-c', '''{script}''', '{{prompt}}']"),
    );
    let spawn = |task: &str| repo.coyard(["spawn", "mine", "--task", task]).env("TASK", task).spawn();

    let task = repo.create("closed under it");
    let agent = spawn(&task);
    latch.reached();
    repo.close(&task).ok().printed("still running there");
    latch.release();
    agent.finish().exits(0).printed("\na\n");

    let task = repo.create("cancelled under it");
    let agent = spawn(&task);
    latch.reached();
    repo.coyard(["task", "cancel", &task]).ok();
    agent.finish().said("cancelled");
    repo.quiesce();
    repo.has_worktrees(0);
}

#[test]
fn an_integration_still_counts_once_its_base_is_gone() {
    let repo = Repository::new();
    let work = repo.submitted("echo new > a");
    repo.integrate(&work).ok();
    repo.sh("git branch -m main trunk");
    repo.close(&work.task).ok();
}
