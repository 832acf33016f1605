//! A task's work, file by file.

use crate::repository::{Repository, text};
use crate::support::json;

#[test]
fn every_kind_of_change_is_listed_as_git_has_it() {
    let repo = Repository::new();
    repo.sh("seq 100 > long; git add .; git commit -qm long");
    let work = repo.worked(
        "printf '\\0' > binary; echo 101 >> long; mv long 'é\t\"x\"'; chmod +x a; rm b c; ln -s a c; echo 1 > '*'",
    );
    let file = |path, old_path, status, [old_mode, new_mode]: [Option<&str>; 2], counts: Option<[u8; 2]>| {
        let (old_path, [added, removed]): (Option<&str>, _) = (old_path, [0, 1].map(|at| Some(counts?[at])));
        json!({ "path": path, "old_path": old_path, "status": status, "old_mode": old_mode, "new_mode": new_mode,
                "added": added, "removed": removed })
    };
    let plain = Some("100644");
    let expected = json!([
        file("*", None, "added", [None, plain], Some([1, 0])),
        file("a", None, "modified", [plain, Some("100755")], Some([0, 0])),
        file("b", None, "deleted", [plain, None], Some([0, 1])),
        file("binary", None, "added", [None, plain], None),
        file("c", None, "type_changed", [plain, Some("120000")], Some([1, 1])),
        file("é\t\"x\"", Some("long"), "renamed", [plain, plain], Some([1, 0])),
    ]);
    for _ in ["in progress", "submitted"] {
        let get = |rest: &str| repo.get(&format!("/api/v1/tasks/{}/{rest}", work.task));
        let changes = get("changes").data();
        assert_eq!(
            (&changes["files"], &changes["added"], &changes["removed"]),
            (&expected, &json!(3), &json!(2))
        );
        assert_eq!(text(&get("patch?path=%2A").data()["text"]).matches("diff --git").count(), 1);
        let renamed = text(&get("patch?path=%C3%A9%09%22x%22&old_path=long").data()["text"]);
        assert!(renamed.contains("rename from long") && renamed.ends_with("+101\n"), "{renamed}");
        get("patch").error(400);
        repo.submit(&work).args(["--commit"]).ok();
    }
}
