//! Creating, listing and reading tasks.

use std::io::{BufReader, Write};

use crate::repository::{Repository, mentions, text};
use crate::support::{Value, http, json};

fn titles(page: &Value) -> Vec<String> {
    page["items"].as_array().unwrap().iter().map(|task| text(&task["title"])).collect()
}

#[test]
fn a_task_is_ready_once_all_that_it_comes_after_is_closed() {
    let repo = Repository::new();
    let (first, second) = (repo.create("first"), repo.create("second"));
    let after = ["--after", &first, "--after", &second, "--after", &first[20..].to_lowercase()];
    let last = text(&repo.coyard(["task", "create", "last"]).args(after).data()["task_id"]);
    let ready = || titles(&repo.coyard(["task", "list", "--ready"]).data());
    assert_eq!(ready(), ["second", "first"]);

    assert_eq!(repo.close(&first).data()["released"], json!([]));
    mentions(&repo.coyard(["task", "claim", &last]).error(5), &second);
    assert_eq!(repo.close(&second).data()["released"], json!([last]));
    assert_eq!(ready(), ["last"]);
    repo.event(|event| event["type"] == "task.ready" && event["payload"]["task_id"] == last);

    repo.coyard(["task", "create", "later", "--after", &first]).ok();
    assert_eq!(ready(), ["later", "last"]);
}

#[test]
fn a_list_can_wait_for_its_first_item() {
    let repo = Repository::new();
    repo.daemon();
    let waiting = ["tasks?ready=true&", "operations?", "audit?"].map(|list| {
        let mut stream = repo.connect();
        stream.write_all(&http::request("GET", &format!("/api/v1/{list}wait=60"), &[], b"")).unwrap();
        BufReader::new(stream)
    });
    assert_eq!(titles(&repo.get("/api/v1/tasks?wait=0.05").data()), [""; 0]);
    repo.create("first");
    for mut stream in waiting {
        assert!(titles(&http::Response::read(&mut stream).data())[0].contains("first"));
    }
}

#[test]
fn a_cancelled_task_holds_its_dependants_until_the_operator_overrides() {
    let repo = Repository::new();
    let first = repo.create("first");
    repo.coyard(["task", "create", "second", "--after", &first]).ok();
    repo.coyard(["task", "cancel", &first]).ok();
    repo.coyard(["task", "claim"]).error(4);
    repo.coyard(["task", "create", "third", "--after", &first]).error(5);
    mentions(&repo.close(&first).error(5), "--override");
    repo.close(&first).args(["--override", "not needed"]).ok();
    assert_eq!(repo.coyard(["task", "claim"]).data()["title"], "second");
}

#[test]
fn lists_page_and_filter_within_their_project() {
    let repo = Repository::new();
    let tasks = ["one", "two", "three"].map(|title| repo.create(title));
    let other = repo.directory("other");
    repo.coyard(["task", "create", "elsewhere"]).cwd(&other).ok();
    repo.close(&tasks[1]).ok();

    let page = repo.coyard(["task", "list", "--limit", "2"]).data();
    assert_eq!((titles(&page), &page["has_more"]), (vec!["three".into(), "two".into()], &json!(true)));
    let rest = || repo.coyard(["task", "list", "--after", &text(&page["next_cursor"])]);
    assert_eq!(titles(&rest().data()), ["one"]);
    rest().cwd(&other).error(2);
    assert_eq!(titles(&repo.coyard(["task", "list", "--active"]).data()), ["three", "one"]);
    assert_eq!(titles(&repo.coyard(["task", "list", "--state", "closed"]).data()), ["two"]);
    assert_eq!(titles(&repo.coyard(["task", "list", "-A", "--ready"]).data()), ["elsewhere", "three", "one"]);
    mentions(&repo.coyard(["task", "cancel", &tasks[0]]).cwd(&other).error(4), "belongs to");
}

#[test]
fn the_pages_of_a_document_concatenate_and_go_stale_together() {
    let repo = Repository::new();
    let description = "é😀\"\n".repeat(20);
    let task =
        text(&repo.coyard(["task", "create", "long", "--description", &description]).data()["task_id"]);
    let mut page = json!({ "next_offset": 0, "revision": null, "eof": false });
    let mut whole = String::new();
    while page["eof"] == false {
        let (offset, revision) = (&page["next_offset"], page["revision"].as_str().unwrap_or_default());
        page = repo.get(&format!("/api/v1/tasks/{task}?limit=3&offset={offset}&revision={revision}")).data();
        whole += &text(&page["text"]);
    }
    assert_eq!(serde_json::from_str::<Value>(&whole).unwrap()["description"], description);

    let show = |offset: usize| repo.coyard(["task", "show", &task, "--offset", &offset.to_string()]);
    show(whole.find('é').unwrap() + 1).error(2);
    show(whole.len() + 1).error(2);
    assert_eq!(show(whole.len()).data()["eof"], true);
    repo.claim(&task);
    show(3).args(["--revision", &text(&page["revision"])]).error(5);
}

#[test]
fn people_see_stored_text_without_its_escapes() {
    let repo = Repository::new();
    let task = repo.create("--evil \x1b[2J title");
    let work = repo.claim(&task);
    for command in
        [&["task", "list"][..], &["task", "show", "last"], &["assignment", "show", &work.assignment]]
    {
        assert!(!repo.coyard(command).ok().printed(r"--evil \e[2J title").stdout().contains('\x1b'));
    }
}

#[test]
fn bad_input_is_refused_by_name() {
    let repo = Repository::new();
    repo.sh("git branch topic/one");
    assert_eq!(repo.coyard(["task", "create", " "]).error(2)["details"]["argument"], "title");
    for base in ["missing", "topic", "ma*", "main~1", "--all", "HEAD"] {
        let error = repo.coyard(["task", "create", "x", &format!("--base={base}")]).error(4);
        assert_eq!(error["details"]["argument"], "base");
    }
    assert_eq!(
        repo.coyard(["task", "create", "x", "--after", "ZZZZZZZZ"]).error(4)["details"]["argument"],
        "after"
    );
    assert_eq!(repo.coyard(["task", "show", "not an id"]).error(2)["details"]["argument"], "task_id");
    repo.coyard(["task", "cancel", "last"]).error(2);
    let create = |key, length| {
        repo.post("", key, "task.create", json!({ "title": "x", "description": "y".repeat(length) }))
    };
    mentions(&create("over-the-limit", (1 << 20) + 1).error(400), "limit");
    assert_eq!(titles(&repo.coyard(["task", "list"]).data()), [""; 0]);
    create("at-the-limit", 1 << 20).data();
    assert!(repo.coyard(["task", "show", "last"]).ok().out.len() > 1 << 20);
}

#[test]
fn linked_worktrees_share_tasks_and_keys_but_have_their_own_current_branch() {
    let repo = Repository::new();
    repo.sh("git worktree add -q -b topic ../linked");
    let create = || repo.coyard(["task", "create", "shared", "--key", "one-task-only"]);
    let task = text(&create().cwd(repo.root.join("linked")).data()["task_id"]);
    assert_eq!((&create().data()["task_id"], &create().data()["replayed"]), (&json!(task), &json!(true)));
    assert_eq!(repo.document("task", &task)["base"], "topic");

    let inside = repo.claim(&task).worktree;
    let nested = repo.coyard(["task", "create", "nested"]).cwd(&inside).data();
    assert_eq!(repo.document("task", &text(&nested["task_id"]))["base"], "main");
    assert_eq!(titles(&repo.coyard(["task", "list"]).cwd(&inside).data()), ["nested", "shared"]);
}

#[test]
fn tasks_work_outside_git() {
    let repo = Repository::plain();
    repo.write("precious", "mine");
    repo.coyard(["task", "create", "x", "--base", "main"]).error(2);
    let task = repo.create("no git here");
    let claimed = repo.coyard(["task", "claim"]).data();
    assert_eq!((&claimed["worktree"], &claimed["directory"]), (&Value::Null, &json!(repo.project)));
    repo.coyard(["task", "submit", &task, "--summary", "done", "--commit"]).ok();
    mentions(&repo.coyard(["task", "diff", &task]).error(5), "outside a git repository");
    mentions(&repo.coyard(["integrate", &task]).error(5), "outside a git repository");
    repo.close(&task).ok();
    assert_eq!((repo.state(&task), repo.read("precious")), ("closed".into(), "mine".into()));
}

#[test]
fn a_detached_head_needs_a_base_and_is_left_alone() {
    let repo = Repository::new();
    let start = repo.sh("git checkout -q --detach; git rev-parse HEAD");
    mentions(&repo.coyard(["task", "create", "x"]).error(2), "--base");
    let work = repo.claim(&text(&repo.coyard(["task", "create", "x", "--base", "main"]).data()["task_id"]));
    repo.sh_in(&work.worktree, "echo new > a");
    repo.submit(&work).args(["--commit"]).ok();
    repo.integrate(&work).ok();
    assert_eq!(repo.sh("git show main:a"), "new");
    assert_eq!((repo.sh("git rev-parse HEAD"), repo.status()), (start, String::new()));
}
