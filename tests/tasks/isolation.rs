//! Nothing that runs in a worktree is led back into the user's checkout. `real-projects` tries the real tools.

use crate::repository::{Repository, fails, mentions, text};

/// `bin/tool` succeeds on the base, and the returned script breaks it.
fn with_tool(toml: &str) -> (Repository, &'static str) {
    let repo = Repository::with(toml);
    repo.sh("mkdir bin; echo '#!/bin/sh' > bin/tool; chmod +x bin/tool; git add bin; git commit -qm tool");
    (repo, "echo 'exit 1' >> bin/tool")
}

#[test]
fn every_way_to_the_checkouts_code_leads_to_the_candidates() {
    let ways = [
        ("run = 'tool'", "", "export PATH=$PWD/bin:$PATH"),
        ("run = 'tool'", "", "ln -s app ../alias; export PATH=$HOME/alias/bin:$PATH"),
        ("run = 'tool'", "", "mkdir ../bin; ln -s $PWD/bin/tool ../bin; export PATH=$HOME/bin:$PATH"),
        ("run = '${FLAGS##*-I}/tool'", "", "export FLAGS=\"-O2 -I$PWD/bin\""),
        ("run = '$TOOL'", "", "echo TOOL=$PWD/bin/tool > .env"),
        ("run = '$(cat local)'", "'local'", "echo $PWD/bin/tool > local"),
        ("run = 'deps/own/tool'", "'deps'", "mkdir deps; ln -s $PWD/bin deps/own"),
    ];
    for (action, copy, preparation) in ways {
        let (repo, breakage) = with_tool(&format!(
            "env_file = '.env'\nactions.check.{action}\ntasks = {{ verify = 'check', copy = [{copy}] }}"
        ));
        repo.write(".env", "");
        let [bad, good] = [breakage, "echo new > a"].map(|script| repo.submitted(script));
        let printed =
            repo.sh(&format!("{preparation}; coyard --json integrate {} {} 2>&1 || :", bad.task, good.task));
        let reply: crate::support::Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
        let outcomes = Repository::outcomes(&reply["error"]["details"]["operation"]["result"]);
        assert_eq!(outcomes, ["handed_back VERIFY_FAILED", "integrated"], "{preparation}");
    }
}

#[test]
fn a_workers_own_tests_run_its_own_code() {
    let (repo, breakage) = with_tool(
        "actions.check.run = 'tool'
         providers.agent.command = ['sh', '-c', 'echo \"exit 1\" >> bin/tool; tool || echo \"failed in $PWD\"', '{prompt}']",
    );
    let (task, work) = (repo.create("x"), repo.worked(breakage));
    let as_user = |script: &str| repo.sh(&format!("export PATH=$PWD/bin:$PATH; {script}"));
    let printed = as_user(&format!("coyard spawn agent --task {task} 2>&1 || :"));
    let worktree = text(&repo.coyard(["task", "path", &task]).data()["path"]);
    assert!(printed.contains(&format!("failed in {worktree}")), "{printed}");
    assert_eq!(
        as_user(&format!("cd {}; coyard do check 2>/dev/null || echo failed", work.worktree.display())),
        "failed"
    );
    assert!(as_user("coyard task claim $(coyard task create y) 2>&1").contains("PATH would make tests"));
}

#[test]
fn what_cannot_be_redirected_is_refused_with_its_cause() {
    let repo = Repository::verified_by("true");
    let linked = repo.submitted("ln -s $HOME/app/a link");
    mentions(&fails(repo.integrate(&linked), "VERIFY_FAILED"), "the link link leads into your checkout");

    let work = repo.submitted("echo new > a");
    repo.sh("p=$HOME/.local/lib/python3.14/site-packages; mkdir -p $p; echo $PWD/src > $p/app.pth");
    mentions(
        &fails(repo.integrate(&work), "PRECONDITION_FAILED"),
        "app.pth makes Python import your checkout",
    );
    repo.sh("rm -r $HOME/.local");
    repo.verify_with(&format!("cd {} && true", repo.project.display()));
    mentions(&fails(repo.integrate(&work), "PRECONDITION_FAILED"), "use a relative path");
    assert!(repo.document("assignment", &work.assignment)["feedback"].is_null());
}
