//! `logs --service` and `logs --services`.

use crate::helpers::{project, service, steady, text};
use crate::support::Sandbox;

/// Three one-shots, each after the one before, whose names sort the other way.
fn talkers() -> Sandbox {
    let sandbox = project(
        &[
            service("web", "printf 'un\\ndeux é\\n'", "oneshot = true"),
            service("db", "printf 'trois\\nunfinished' >&2", "oneshot = true\nneeds = ['web']"),
            service("a", "echo quatre", "oneshot = true\nneeds = ['db']"),
        ]
        .concat(),
    );
    sandbox.coyard(["up"]).ok();
    sandbox
}

#[test]
fn services_are_interleaved_in_time_under_their_names() {
    let sandbox = talkers();
    let printed = sandbox.coyard(["logs", "--services"]).ok().stdout();
    let own = Vec::from_iter(printed.lines().filter(|line| !line.contains("| coyard: ")));
    assert_eq!(own, ["web | un", "web | deux é", "db  | trois", "db  | unfinished", "a   | quatre"]);
    let tails = sandbox.coyard(["logs", "--services", "--tail", "2"]).ok().stdout();
    assert!(tails.contains("deux") && !tails.contains("| un\n"), "{tails}");
}

#[test]
fn pages_of_any_size_add_up_to_the_same_text() {
    let sandbox = talkers();
    let read = |bounds: &str| {
        let (mut all, mut after) = (String::new(), String::new());
        loop {
            let target =
                format!("/api/v1/services/logs?project={}&after={after}&{bounds}", sandbox.project.display());
            let page = sandbox.get(&target).data();
            all.extend(page["items"].as_array().unwrap().iter().map(|item| text(&item["text"])));
            after = text(&page["next_cursor"]).to_owned();
            if page["has_more"] == false {
                return all;
            }
        }
    };
    let whole = read("");
    assert!(whole.contains("deux é"));
    for bounds in ["limit=1", "max_bytes=9", "max_bytes=4"] {
        assert_eq!(read(bounds), whole, "{bounds}");
    }
}

#[test]
fn a_cursor_belongs_to_one_subject() {
    let sandbox = talkers();
    let subjects =
        [&["logs", "--services"][..], &["logs", "--service", "a"], &["logs", "--service", "db"], &["logs"]];
    for giver in subjects {
        let cursor = sandbox.coyard(giver).data()["next_cursor"].take();
        for taker in subjects {
            sandbox.coyard(taker).args(["--after", text(&cursor)]).run().exits(if giver == taker {
                0
            } else {
                2
            });
        }
    }
    sandbox.coyard(["logs", "--service", "wbe"]).run().exits(4).said("did you mean `web`?");
    sandbox.coyard(["logs", "--service", "a", "--services"]).run().exits(2);
}

#[test]
fn following_takes_in_new_services_and_restarts() {
    let sandbox = project(&(steady("a", "echo $WORD", "") + &steady("b", "echo $WORD", "")));
    let mut all = sandbox.coyard(["logs", "--services", "--follow"]).spawn();
    let mut one = sandbox.coyard(["logs", "--service", "b", "--follow"]).spawn();
    for (verb, name, word) in [("up", "a", "one"), ("up", "b", "two"), ("restart", "b", "three")] {
        sandbox.coyard([verb, name]).env("WORD", word).ok();
        all.prints(&format!("{name} | {word}"));
    }
    one.prints("two");
    one.prints("three");
}

#[test]
fn a_log_of_many_pages_is_printed_whole() {
    let sandbox = project(&service("a", "yes é | head -n 300000", "oneshot = true"));
    sandbox.coyard(["up"]).ok();
    assert!(sandbox.coyard(["logs", "--service", "a"]).ok().stdout().starts_with(&"é\n".repeat(300_000)));
    assert_eq!(sandbox.coyard(["logs", "--services"]).ok().stdout().matches("a | é\n").count(), 300_000);
}

#[test]
fn a_service_given_as_an_operation_is_pointed_out() {
    for name in ["db", "worker", "web-1"] {
        let sandbox = project(&steady(name, "", ""));
        sandbox.coyard(["logs", name]).run().exits(2).said(&format!("`coyard logs --service {name}`"));
    }
}

#[test]
fn one_or_several_services_can_be_named_and_both_streams_reach_a_pipe() {
    let sandbox = talkers();
    sandbox.shell("coyard logs --service db | grep trois").ok();
    let printed =
        sandbox.coyard(["logs", "-s", "a", "-s", "web"]).ok().printed("web | un\n").printed("a   | quatre\n");
    assert!(!printed.stdout().contains("trois"));
    sandbox.coyard(["logs", "-s", "a", "-s", "wbe"]).run().exits(4).said("did you mean `web`?");
}

#[test]
fn output_has_times_and_can_start_at_one() {
    let sandbox = project(&service("a", "echo $WORD", "oneshot = true"));
    for word in ["first", "second", "third"] {
        sandbox.coyard(["up"]).env("WORD", word).ok();
    }
    let items = sandbox.coyard(["logs", "-s", "a", "--timestamps"]).data()["items"].take();
    let second =
        items.as_array().unwrap().iter().find(|item| text(&item["text"]).contains("second")).unwrap();
    let time = text(&second["printed_at"]);
    for service in ["", "a"] {
        let target = format!(
            "/api/v1/services/logs?project={}&service={service}&since={time}",
            sandbox.project.display()
        );
        let since = sandbox.get(&target).data()["items"].to_string();
        assert!(!since.contains("first") && since.contains("second") && since.contains("third"), "{since}");
    }
    let local = format!("{} {} a | second", &time[..10], &time[11..23]);
    sandbox.coyard(["logs", "--services", "-t", "--since", "1h"]).env("TZ", "UTC0").ok().printed(&local);
    assert_eq!(sandbox.coyard(["logs", "--services", "--since", "0s"]).ok().stdout(), "");

    sandbox.shell("coyard run -- sh -c 'echo out; echo err >&2'").ok();
    let timed = sandbox.coyard(["logs", "--timestamps"]).ok();
    assert_eq!([&timed.stdout()[23..], &timed.stderr()[23..]], [" out\n", " err\n"]);
}

#[test]
fn a_restart_in_mid_line_is_marked_on_a_line_of_its_own() {
    let sandbox = project(&service(
        "a",
        "printf unfinished; exec sleep 1000",
        "ready.output = 'unfinished'\nrestart = 'always'",
    ));
    sandbox.shell("coyard up && coyard restart").ok();
    let then = sandbox.now();
    sandbox.process("a").signal(libc::SIGKILL);
    sandbox.enters("a", "running", then);
    let log = sandbox.coyard(["logs", "-s", "a"]).ok().stdout();
    let lines = Vec::from_iter(log.lines().filter(|line| !line.starts_with("coyard: it was killed")));
    let again = "coyard: started again";
    assert_eq!(lines, ["unfinished", "coyard: stopped", again, "unfinished", again, "unfinished"]);
}
