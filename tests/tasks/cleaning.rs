//! `clean`.

use std::fs;
use std::path::Path;

use crate::repository::*;
use crate::support::*;

/// The kind of each item, with `kept` after those that are.
fn summary(cleaned: &Value) -> Vec<String> {
    let describe = |item: &Value| {
        assert!(item["bytes"].as_u64().unwrap() > 0, "{item}");
        format!(
            "{}{}",
            item["kind"].as_str().unwrap(),
            if item["kept_because"].is_null() { "" } else { " kept" }
        )
    };
    cleaned["items"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn it_lists_then_frees_and_never_touches_work() {
    let repo = Repository::new();
    repo.write("coyard.toml", "[actions.check]\nrun = 'seq 9999'\n[tasks]\nverify = 'check'");
    repo.sh("git add coyard.toml; git commit -qm checks");
    let active = repo.submitted("echo new > a");
    repo.integrate(&active).ok();
    let script = r#"for change in 'echo draft > draft' 'echo new > b; git commit -qam b' 'echo scrap > scrap'; do
        id=$(coyard task create Example); coyard task claim $id >/dev/null
        worktree=$(coyard task path $id); (cd "$worktree"; eval "$change")
        coyard task cancel $id >/dev/null; coyard op wait --all >/dev/null
        echo "$worktree"
    done"#;
    let cancelled = repo.shell(script).ok().stdout();
    let [draft, committed, emptied] = Vec::from_iter(cancelled.lines().map(Path::new))[..] else { panic!() };
    fs::remove_file(emptied.join("scrap")).unwrap();

    let gone = repo.directory("gone");
    let service = "[services.db]\nrun = 'echo data > $COYARD_SERVICE_DIR/file'\noneshot = true";
    fs::write(gone.join("coyard.toml"), service).unwrap();
    repo.coyard(["up"]).cwd(&gone).ok();
    fs::remove_dir_all(&gone).unwrap();

    let all = ["worktree kept", "worktree kept", "worktree", "verify_cache", "service_files", "output"];
    assert_eq!(summary(&repo.coyard(["clean"]).data()), all[..5]);
    repo.coyard(["clean"]).ok().printed("`coyard clean --yes` frees").printed("not on main");
    assert!(emptied.exists());

    assert_eq!(summary(&repo.coyard(["clean", "--yes", "--older-than", "0s"]).data()), all);
    assert_eq!(summary(&repo.coyard(["clean", "--older-than", "0s"]).data()), all[..2]);
    assert!(draft.join("draft").exists() && committed.exists() && !emptied.exists());
    assert_eq!(fs::read_dir(repo.home.join("services")).unwrap().count(), 0);
    repo.close(&active.task).ok();
    repo.integrate(&repo.submitted("echo newer > a")).ok();
}
