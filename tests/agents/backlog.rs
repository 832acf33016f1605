//! `task import` and `task edit`, names and priorities.

use crate::helpers::{Agent, column, import, repository, task, text};
use crate::support::{Sandbox, json};

fn titles(sandbox: &Sandbox) -> Vec<String> {
    column(&sandbox.coyard(["task", "list"]).data(), "title")
}

#[test]
fn importing_again_adds_only_what_is_new() {
    let sandbox = repository("");
    let backlog = "\u{feff}[[tasks]]\r\ntitle = 'Docs'\r\nafter = ['LOGIN']\r\n\r\n[[tasks]]\r\nname = 'login'\r\n\
                   title = 'Fix it'\r\ndescription = \'\'\'\r\nTwo\r\nlines\'\'\'\r\npriority = -2\r\n";
    sandbox.write("backlog.toml", backlog);
    let added = sandbox.coyard(["task", "import", "backlog.toml"]).data()["added"].take();
    let (docs, login) = (task(&sandbox, &text(&added[0])), task(&sandbox, "login"));
    assert_eq!((&docs["waiting_on"], &docs["after"][0]["id"]), (&json!(1), &login["id"]));
    assert_eq!(
        (&login["description"], &login["priority"], &login["base"]),
        (&json!("Two\nlines"), &json!(-2), &json!("main"))
    );

    sandbox.coyard(["task", "close", "login", "--summary", "Done"]).ok().printed("is now ready");
    sandbox.write(
        "backlog.toml",
        format!("{backlog}[[tasks]]\ntitle = 'More'\nafter = ['login', {}]", added[0]),
    );
    sandbox.coyard(["task", "import", "backlog.toml"]).ok().printed("added 1 task; skipped 2");
    assert_eq!(
        (titles(&sandbox), &task(&sandbox, "last")["waiting_on"]),
        (["More", "Fix it", "Docs"].map(String::from).into(), &json!(1))
    );
}

#[test]
fn a_bad_backlog_adds_nothing_and_is_refused_with_its_line() {
    let sandbox = repository("");
    for (fourth_line, status, words) in [
        ("after = ['logn']", 4, "did you mean `login`"),
        ("after = ['first']", 2, "first -> first"),
        ("base = 'nowhere'", 4, "no local branch"),
        ("depends_on = ['login']", 2, "did you mean `after`"),
        ("priority = 'high'", 2, "invalid type"),
    ] {
        sandbox.write("b.toml", format!("[[tasks]]\nname = 'first'\ntitle = 'A'\n{fourth_line}\n[[tasks]]\nname = 'login'\ntitle = 'B'"));
        sandbox.coyard(["task", "import", "b.toml"]).run().exits(status).said("b.toml:4: ").said(words);
    }
    for (backlog, words) in [
        (
            "tasks = [{ name = 'a', title = 'A', after = ['b'] },\n{ name = 'b', title = 'B', after = ['a'] }]",
            ":2: these tasks come after each other: a -> b -> a",
        ),
        ("tasks = [{ name = 'a', title = 'A' },\n{ name = 'A', title = 'B' }]", ":2: two tasks"),
        ("tasks = [{ name = 'last', title = 'A' }]", "cannot name a task"),
        ("tasks = [{ title = ' ' }]", "the title is empty"),
        ("[[task]]\ntitle = 'A'", "did you mean `tasks`"),
        ("", "not 0"),
    ] {
        sandbox.coyard(["task", "import", "-"]).input(backlog).run().exits(2).said(words);
    }
    assert!(titles(&sandbox).is_empty());
}

#[test]
fn tasks_are_claimed_by_priority_and_known_by_name() {
    let sandbox = repository("");
    import(&sandbox, &["low\npriority = -1", "first", "second"]);
    sandbox.coyard(["task", "create", "top", "--name", "top", "--priority", "9"]).ok();
    sandbox.coyard(["task", "create", "Again", "--name", "TOP"]).run().exits(5).said("already called");
    let claimed = [(); 4].map(|()| text(&sandbox.coyard(["task", "claim"]).data()["title"]));
    assert_eq!(claimed, ["top", "first", "second", "low"]);

    sandbox
        .shell("cd $(coyard task path top) && touch new && coyard task submit top --commit --summary Done")
        .ok();
    sandbox.coyard(["task", "diff", "top"]).ok().printed("new");
    sandbox.coyard(["integrate", "top", "--close"]).ok();
    sandbox.coyard(["task", "show", "secnd"]).run().exits(4).said("did you mean `second`");
    sandbox.coyard(["task", "show", "first"]).cwd(sandbox.directory("other")).run().exits(4);
}

#[test]
fn a_lead_edits_what_is_given_and_forms_no_cycle() {
    let sandbox = repository("");
    import(&sandbox, &["a\ndescription = 'Kept'", "b", "c\nafter = ['b']"]);
    let lead = Agent::add(&sandbox, "lee", "lead");
    let edit = |words: &'static str| lead.coyard(["task", "edit"]).args(words.split(' ')).run();
    edit("a --title New --name one --priority -3 --after c").exits(0);
    let one = task(&sandbox, "one");
    assert_eq!(
        ["title", "description", "priority", "ready"].map(|field| one[field].clone()),
        [json!("New"), json!("Kept"), json!(-3), json!(false)]
    );
    edit("b --after one").exits(5).said("cycle");
    edit("b --after b").exits(5).said("cycle");
    edit("b --name c").exits(5).said("already called");
    edit("b").exits(2);
    edit("one --no-after").exits(0);
    sandbox.coyard(["task", "claim", "one"]).ok();
    edit("one --after b").exits(5).said("it is assigned");

    let stale = json!({ "task_id": "one", "title": "Late", "expected_updated_at": one["updated_at"] });
    assert!(
        text(&sandbox.post("", "stale-edit", "task.edit", stale).error(409)["message"])
            .contains("has changed")
    );
}
