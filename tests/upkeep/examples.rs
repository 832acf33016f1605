//! Runs the examples in the README and the manual, in a project that has whatever they mention.

use std::fs;

use crate::support::*;
use crate::{files_below, source_root};

const PROJECT_FILE: &str = r#"
[actions.test]
run = "make test"
[actions.release]
run = "make release"
[services.cache]
run = "./serve"
ready = { output = "Listening" }
[services.migrate]
run = "true"
oneshot = true
[services.web]
run = "./serve"
port = "auto"
ready = { output = "Listening" }
"#;

/// Programs that the examples name. These stand-ins come first on PATH. Only `claude` does anything.
const STAND_INS: &str = "psql python make claude codex my-agent jq less redis-cli xdg-open open deploy.sh";
/// The IDs and cursors that examples make up, which [`situation`] supplies as `$id`.
const SAMPLES: &[&str] = &["Q69G5FAV", "c5d1f09a37be2.3f", "c5d1f09a37be2.3"];
/// These wait for Ctrl-C or for someone else, or are for another shell, so they are only parsed.
const ENDLESS: &[&str] =
    &["coyard attach", "events --follow", "up --attach", "--services --follow", "daemon serve", "| source"];

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("coyard.toml", PROJECT_FILE);
    sandbox.write("jobs.txt", "true\n");
    sandbox.write("backlog.toml", "[[tasks]]\ntitle = 'Example'\n");
    sandbox.write("review.md", "Looks good\n");
    sandbox.write("serve", "#!/bin/sh\necho Listening\nexec sleep 600\n");
    let script = format!(
        "mkdir ../bin; for name in {STAND_INS}; do echo '#!/bin/sh' > ../bin/$name; done; cp ../bin/deploy.sh .
         echo 'test -z \"$COYARD_TASK_ID\" || {{ touch $COYARD_TASK_ID; coyard task submit $COYARD_TASK_ID --commit --summary Done; }}' >> ../bin/claude
         chmod +x ../bin/* serve deploy.sh
         git config --global user.name Test; git config --global user.email test@example.org
         git init -q -b main; git add .; git commit -qm Start
         git init -q --bare ../remote; git remote add origin $HOME/remote; git push -qu origin main"
    );
    run(&sandbox, &script);
    sandbox
}

#[track_caller]
fn run(sandbox: &Sandbox, script: &str) -> Output {
    sandbox.shell(&format!("set -e; PATH=$HOME/bin:$PATH\n{script}")).ok()
}

/// The text of each example of a manual page.
fn examples(page: &str) -> Vec<String> {
    let text = fs::read_to_string(source_root().join("man").join(page)).unwrap();
    let escapes =
        [(r"\-", "-"), (r"\(aq", "'"), (r"\(ga", "`"), (r"\(dq", "\""), (r"\(ti", "~"), (r"\(ha", "^")];
    let plain = |block: &str| {
        let block = block.split(".EE\n").next().unwrap().replace(r"\&", "");
        escapes.iter().fold(block, |block, (escape, text)| block.replace(escape, text)).replace(r"\e", r"\")
    };
    text.split(".EX\n").skip(1).map(plain).collect()
}

/// A script that sets up what a command's example takes for granted.
fn situation(example: &str) -> String {
    let open = "id=$(coyard task create Example)\n".to_owned();
    let claimed = open.clone() + "coyard task claim $id; echo change > \"$(coyard task path $id)/change\"\n";
    let submitted = claimed.clone() + "coyard task submit $id --commit --summary Done\n";
    let mentions = |words: &[&str]| words.iter().any(|word| example.contains(word));
    let cursor =
        |command| format!("id=$(coyard --json {command} | sed 's/.*next_cursor\":\"//; s/\".*//')\n");
    match () {
        () if mentions(&["coyard inbox"]) => "coyard send operator Hello\n".to_owned() + &cursor("inbox"),
        () if mentions(&["coyard progress"]) => cursor("progress") + "coyard task create News",
        () if mentions(&["send ada", "remove ada"]) => "coyard agent add ada".into(),
        () if mentions(&["coyard fleet"]) => "coyard fleet start claude".into(),
        () if mentions(&["task close"]) => submitted + "coyard integrate $id",
        () if mentions(&["integrate", "task reject", "task diff"]) => submitted,
        () if mentions(&["task submit", "task path", "task recover", "give-up", "assignment"]) => claimed,
        () if mentions(&["task sync"]) => open + "coyard task claim $id",
        () if mentions(&["task"]) => open,
        () if mentions(&["op cancel", "op promote"]) => "coyard queue pause; id=$(coyard run -d true)".into(),
        () if mentions(&["op erase"]) => "id=$(coyard run -d true); coyard op wait $id".into(),
        () if mentions(&["op retry"]) => {
            "id=$(coyard run -d --label sweep test -e ok); coyard op wait $id || touch ok".into()
        }
        () if mentions(&["restore"]) => "coyard run true; coyard backup coyard-backup.db".into(),
        () if mentions(&["coyard init"]) => "rm coyard.toml".into(),
        () if mentions(&["--service"]) => "coyard up".into(),
        () => "id=$(coyard run -d --label sweep true)".into(),
    }
}

fn pages(is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let names = files_below(&source_root().join("man")).into_iter();
    names
        .map(|path| path.file_name().unwrap().to_str().unwrap().to_owned())
        .filter(|it| is_wanted(it))
        .collect()
}

fn run_examples(page: &str) {
    let examples = examples(page);
    assert!(!examples.is_empty(), "{page} has no example");
    for example in examples {
        let sandbox = project();
        if ENDLESS.iter().any(|words| example.contains(words)) {
            run(&sandbox, &format!("{} --help", example.split('|').next().unwrap().trim()));
        } else if example.contains("coyard completions") {
            run(&sandbox, &example.replace("eval", "printf %s")).printed("_coyard");
        } else {
            let real = SAMPLES.iter().fold(example.clone(), |text, sample| text.replace(sample, "$id"));
            run(&sandbox, &format!("{}\n{real}", situation(&example)));
        }
    }
}

#[test]
fn each_command_page_has_examples_that_work() {
    let pages = pages(|name| name.ends_with(".1"));
    std::thread::scope(|scope| {
        for share in pages.chunks(pages.len().div_ceil(6)) {
            scope.spawn(|| share.iter().for_each(|page| run_examples(page)));
        }
    });
}

/// Each example in sections 5 and 7, with its page.
fn written_examples() -> impl Iterator<Item = (String, String)> {
    let pages = pages(|name| name.ends_with(['5', '7'])).into_iter();
    pages.flat_map(|page| examples(&page).into_iter().map(move |example| (page.clone(), example)))
}

#[test]
fn every_configuration_in_the_manual_is_valid() {
    let is_toml = |text: &str| text.lines().any(|line| line.starts_with('[') && line.contains(']'));
    let files: Vec<_> = written_examples().filter(|(_, example)| is_toml(example)).collect();
    assert!(files.len() >= 4);
    for (page, file) in files {
        let sandbox = Sandbox::new();
        // A fragment may name actions that it does not show.
        let actions = "[actions.deps]\nrun = 'true'\n[actions.test]\nrun = 'true'\n";
        match () {
            () if page == "coyard-settings.5" || file.contains("[gates]") => sandbox.settings(&file),
            () if file.contains("[[tasks]]") => {
                sandbox.coyard(["task", "import", "-"]).input(file).ok();
                continue;
            }
            () if file.contains("[actions.") => drop(sandbox.write("coyard.toml", &file)),
            () => drop(sandbox.write("coyard.toml", file + actions)),
        }
        sandbox.coyard(["doctor"]).ok().printed("is valid");
    }
}

/// Many need an agent, a server or a second terminal, so this only has their commands and options recognised.
#[test]
fn every_command_line_in_the_manual_parses() {
    let sandbox = Sandbox::new();
    for (_, example) in written_examples() {
        let lines = example.replace("\\\n", " ");
        for line in
            lines.lines().map(|line| line.trim_start_matches("$ ")).filter(|it| it.starts_with("coyard "))
        {
            let own = [" -- ", " |", " >", " <", " #", " &"]
                .iter()
                .fold(line, |it, end| it.split(end).next().unwrap());
            sandbox.shell(&format!("task=T id=I; {own} --help")).ok().printed("Usage");
        }
    }
}

#[test]
fn the_example_of_a_task_works() {
    let sandbox = project();
    run(&sandbox, &format!("EDITOR=touch\n{}", examples("coyard-tasks.7")[0]));
    assert!(sandbox.project.join("login.rs").exists());
}

#[test]
fn the_examples_of_keys_retries_and_backups_work_in_order() {
    run(&project(), &examples("coyard-operations.7").concat()).printed("restored 3 operations");
}

#[test]
fn the_readme_works_from_top_to_bottom() {
    let (sandbox, readme) = (project(), fs::read_to_string(source_root().join("README.md")).unwrap());
    for block in readme.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => drop(run(&sandbox, script)),
            ("toml", file) => drop(sandbox.write("coyard.toml", file)),
            // A session at a terminal, which tests/kernel/attaching.rs has.
            ("console", _) => {}
            (_, build) => {
                drop(run(&sandbox, &build.replace("cargo run --release --", "coyard")).printed("hello"))
            }
        }
    }
    assert_eq!(sandbox.read("login.txt"), "fixed\n");
}
