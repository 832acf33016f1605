//! Four scripted agents and a lead finish twelve tasks while the daemon is killed at random.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Barrier, Mutex};
use std::time::Instant;

use crate::repository::{Repository, operation_of, text};
use crate::support::{PATIENCE, Value};

/// For each task, those that it comes after.
const AFTER: [&[usize]; 12] =
    [&[], &[], &[], &[], &[0], &[1, 2], &[3], &[], &[4, 5], &[6, 7], &[], &[8, 9, 10]];
/// These two change the same line, starting from the same commit.
const RIVALS: [usize; 2] = [0, 1];
const FAILS_THE_CHECK: usize = 2;
/// It comes after the three above, so the agent that dies is owed no feedback.
const LOSES_ITS_AGENT: usize = 8;

struct Team {
    repo: Repository,
    rivals_have_claimed: Barrier,
    /// The task and the worktree that the dead agent left.
    orphan: Mutex<Option<(String, String)>>,
    has_died: AtomicBool,
    feedback: Mutex<Vec<String>>,
    keys: AtomicUsize,
    deadline: Instant,
}

struct Member<'a> {
    team: &'a Team,
    name: &'a str,
    token_file: String,
}

impl Member<'_> {
    /// Repeats a command for as long as the daemon is unavailable.
    fn call(&self, args: &[&str]) -> Result<Value, Value> {
        loop {
            assert!(Instant::now() < self.team.deadline, "{} is stuck at {args:?}", self.name);
            let output = self.team.repo.coyard(args).env("COYARD_TOKEN_FILE", &self.token_file).json().run();
            match output.status {
                0 => return Ok(output.envelope()["data"].take()),
                4 | 5 => return Err(output.envelope()["error"].take()),
                _ => drop(output.exits(7)),
            }
        }
    }

    /// Makes one change, going on from a crash as the error advises.
    fn change(&self, args: &[&str]) -> Result<Value, Value> {
        let key = format!("change-{:04}", self.team.keys.fetch_add(1, SeqCst));
        match self.call(&[args, &["--key", &key]].concat()) {
            Err(error) if error["details"]["retry"] == "op_retry" => {
                self.change(&["op", "retry", &operation_of(&error)])
            }
            outcome => outcome,
        }
    }

    /// Calls `step` with the unfinished tasks, at once if it did something and otherwise after the next change.
    fn until_all_is_closed(&self, mut step: impl FnMut(&[Value]) -> Option<bool>) {
        loop {
            let cursor = text(&self.call(&["progress", "--tail", "1"]).unwrap()["next_cursor"]);
            let page = self.call(&["task", "list", "--active"]).unwrap();
            let tasks = page["items"].as_array().unwrap();
            match step(tasks).filter(|_| !tasks.is_empty()) {
                None => return,
                Some(true) => {}
                Some(false) => drop(self.call(&["progress", "--after", &cursor, "--wait", "30s"])),
            }
        }
    }

    fn work(&self) {
        self.until_all_is_closed(|tasks| {
            let returned =
                tasks.iter().find(|task| task["owner"] == self.name && task["has_feedback"] == true);
            let claimed = match returned {
                Some(task) => self.change(&["task", "claim", &text(&task["id"])]),
                None if tasks.iter().any(|task| task["ready"] == true) => self.change(&["task", "claim"]),
                None => return Some(false),
            };
            claimed.map_or(Some(true), |claimed| self.carry_out(&claimed))
        });
    }

    /// `None` if the agent dies.
    fn carry_out(&self, claimed: &Value) -> Option<bool> {
        let (team, task, worktree) = (self.team, text(&claimed["task_id"]), text(&claimed["worktree"]));
        let number: usize = text(&claimed["title"]).parse().unwrap();
        let (is_first_try, sh) =
            (claimed["feedback"].is_null(), |script: &str| team.repo.sh_in(Path::new(&worktree), script));
        if !is_first_try {
            team.feedback.lock().unwrap().push(text(&claimed["feedback"]));
            sh("git reset -q --hard main");
        }
        AFTER[number].iter().for_each(|earlier| drop(sh(&format!("test -e change-{earlier}"))));
        sh(&format!("echo done >> change-{number}"));
        if RIVALS.contains(&number) {
            sh(&format!("echo {number} >> shared"));
            is_first_try.then(|| team.rivals_have_claimed.wait());
        }
        if number == FAILS_THE_CHECK && is_first_try {
            sh("touch broken");
        }
        if number == LOSES_ITS_AGENT && !team.has_died.swap(true, SeqCst) {
            *team.orphan.lock().unwrap() = Some((task, worktree));
            // As the operator would on seeing it gone. The change also wakes the lead.
            while team.repo.coyard(["agent", "remove", self.name]).run().status == 7 {}
            return None;
        }
        let summary = format!("change {number}");
        if let Err(error) = self.change(&["task", "submit", &task, "--commit", "--summary", &summary]) {
            // It was recorded just before a crash, and the lead was quicker than the retry.
            assert!(text(&error["message"]).contains("cannot be submitted"), "{error}");
        }
        Some(true)
    }

    fn lead(&self) {
        let mut has_recovered = false;
        self.until_all_is_closed(|tasks| {
            let orphan = self.team.orphan.lock().unwrap().clone();
            if let Some((task, _)) = orphan.filter(|_| !has_recovered) {
                self.change(&["task", "recover", &task]).unwrap();
                has_recovered = true;
            }
            let Some(task) =
                tasks.iter().rfind(|it| it["state"] == "submitted" && it["has_feedback"] == false)
            else {
                return Some(false);
            };
            if let Err(error) = self.change(&["integrate", &text(&task["id"]), "--close"]) {
                // After a crash, the retry may find that the work has been taken up again.
                let code = text(&error["details"]["operation"]["failure"]["code"]);
                assert!(
                    ["MERGE_CONFLICT", "VERIFY_FAILED", "PRECONDITION_FAILED"].contains(&&*code),
                    "{error}"
                );
            }
            Some(true)
        });
    }
}

/// Kills the daemon after every few events, until `is_done`. Returns how often.
fn kill_at_random(repo: &Repository, is_done: impl Fn() -> bool) -> usize {
    const MOST: usize = 25;
    let (mut random, mut kills) = (0x9E37_79B9_u32, 0);
    while kills < MOST && !is_done() {
        random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let daemon = repo.daemon();
        let head = repo.get("/api/v1/events?tail=1").data()["items"][0]["sequence"].as_u64().unwrap();
        let (mut after, moment) = (head, head + 5 + u64::from(random >> 16) % 25);
        while after < moment && !is_done() {
            after = text(&repo.get(&format!("/api/v1/events?after={after}&wait=1")).data()["next_cursor"])
                .parse()
                .unwrap();
        }
        daemon.signal(libc::SIGKILL);
        daemon.await_exit();
        kills += 1;
    }
    kills
}

#[test]
fn every_change_lands_once_and_no_tip_ever_fails_the_check() {
    let repo = Repository::verified_by("test ! -e broken && git rev-parse HEAD >> $HOME/passed");
    let (start, mut tasks) = (repo.tip(), Vec::<String>::new());
    for (number, after) in AFTER.iter().enumerate() {
        let after = after.iter().flat_map(|&earlier| ["--after", &tasks[earlier]]);
        let created = repo.coyard(["task", "create", &number.to_string()]).args(after).data();
        tasks.push(text(&created["task_id"]));
    }
    let team = &Team {
        repo,
        rivals_have_claimed: Barrier::new(RIVALS.len()),
        orphan: None.into(),
        has_died: false.into(),
        feedback: Vec::new().into(),
        keys: 0.into(),
        deadline: Instant::now() + 2 * PATIENCE,
    };
    let repo = &team.repo;
    let member = |name, role| Member { team, name, token_file: repo.add_agent(name, role) };
    let (workers, lead) =
        (["ann", "bob", "cyd", "dee"].map(|name| member(name, "worker")), member("lee", "lead"));
    let kills = std::thread::scope(|scope| {
        for worker in workers {
            scope.spawn(move || worker.work());
        }
        let lead = scope.spawn(move || lead.lead());
        kill_at_random(repo, || lead.is_finished())
    });
    repo.quiesce();

    assert!(kills >= 5, "only {kills} kills");
    let feedback = team.feedback.lock().unwrap().join("\n");
    assert!(feedback.contains("conflicts with main in shared") && feedback.contains("failed verification"));
    let subjects = repo.sh(&format!("git log --format=%s {start}..main"));
    assert_eq!(subjects.lines().count(), tasks.len(), "{subjects}");
    for (number, task) in tasks.iter().enumerate() {
        assert_eq!(
            (repo.state(task), repo.read(&format!("change-{number}"))),
            ("closed".into(), "done\n".into())
        );
    }
    assert_eq!((repo.sh("sort shared"), repo.status()), ("0\n1".into(), String::new()));
    let (passed, tips) = (repo.sh("cat $HOME/passed"), repo.sh("git log -g --format=%H refs/heads/main"));
    assert!(tips.lines().take_while(|tip| *tip != start).all(|tip| passed.contains(tip)), "{tips}");

    let (_, orphan) = team.orphan.lock().unwrap().clone().unwrap();
    assert_eq!(repo.sh_in(Path::new(&orphan), "git status -s"), format!("?? change-{LOSES_ITS_AGENT}"));
    repo.has_worktrees(1);
}
