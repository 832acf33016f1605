//! The rules of the code map in `src/main.rs`.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::support::*;
use crate::{files_below, source_root};

/// What each module may import, beside itself, `contract` and the small helpers of `main.rs`.
const IMPORTS: &[(&str, &[&str])] = &[
    ("contract", &[]),
    ("embedded", &[]),
    ("hooks", &[]),
    ("platform", &[]),
    ("config", &["platform"]),
    ("bus", &["platform"]),
    ("output", &["platform"]),
    ("process", &["output", "platform"]),
    ("store", &["bus", "config", "platform"]),
    ("git", &["platform"]),
    ("isolation", &["git", "platform"]),
    ("services", &["isolation", "process", "store", "output", "config", "platform"]),
    (
        "executor",
        &["isolation", "git", "services", "process", "store", "bus", "output", "config", "platform"],
    ),
    ("engine", &["executor", "process", "store", "bus", "output", "config", "platform"]),
    ("notify", &["executor", "process", "store", "bus", "config", "platform"]),
    ("fleet", &["engine", "executor", "store", "bus", "platform"]),
    (
        "api",
        &[
            "fleet", "engine", "git", "executor", "services", "process", "store", "bus", "output", "config",
            "platform",
        ],
    ),
    ("http", &["api", "bus", "embedded", "platform"]),
    (
        "daemon",
        &["http", "api", "fleet", "notify", "engine", "executor", "process", "store", "config", "platform"],
    ),
    ("client", &["platform"]),
    ("console", &["platform"]),
    ("commands", &["isolation", "client", "console", "config", "platform"]),
    ("mcp", &["client", "git", "commands", "console", "embedded", "platform"]),
    ("cli", &["commands", "console", "platform"]),
];

/// Where the CLI reaches into the daemon's half: to be the daemon, and to look at what it left.
const CROSSINGS: &[(&str, &str)] = &[
    ("commands/daemon.rs", "daemon::"),
    ("commands/project/exec.rs", "process::explain_spawn_failure"),
    ("commands/upkeep/", "daemon::Survivors"),
    ("commands/upkeep/", "store::upkeep"),
];

/// Each file of the product by its path below `src`, without comments or unit tests.
fn sources() -> Vec<(String, String)> {
    let root = source_root().join("src");
    let read = |path: std::path::PathBuf| {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
        let is_product = !name.starts_with("generated/") && !name.ends_with("tests.rs") && name != "build.rs";
        (name.ends_with(".rs") && is_product).then(|| {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            (name, code.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"))
        })
    };
    files_below(&root).into_iter().filter_map(read).collect()
}

/// What follows each `crate::`, with `crate::{a, b}` taken apart.
fn imports(code: &str) -> Vec<&str> {
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').map(str::trim).collect(),
        None => vec![rest.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c)).next().unwrap()],
    });
    paths.filter(|path| !path.is_empty()).collect()
}

/// Fails if a file that `may_not` holds any of `needles`.
#[track_caller]
fn forbid(needles: &[&str], may_not: impl Fn(&str) -> bool) {
    let mut breaches = Vec::new();
    for (name, code) in sources().iter().filter(|(name, _)| may_not(name)) {
        breaches
            .extend(needles.iter().filter(|needle| code.contains(*needle)).map(|it| format!("{name}: {it}")));
    }
    assert!(breaches.is_empty(), "{breaches:#?}");
}

#[test]
fn imports_run_one_way() {
    for (index, (module, allowed)) in IMPORTS.iter().enumerate() {
        let is_earlier = |import: &&str| IMPORTS[..index].iter().any(|(earlier, _)| earlier == import);
        assert!(allowed.iter().all(is_earlier), "{module} may import only the modules listed before it");
    }
    let mut breaches = Vec::new();
    for (name, code) in sources().iter().filter(|(name, _)| name != "main.rs") {
        let module = name.split(['/', '.']).next().unwrap();
        let (_, allowed) = IMPORTS.iter().find(|(it, _)| *it == module).expect("a new module needs a rule");
        let is_allowed = |path: &&str| {
            let target = path.split("::").next().unwrap();
            [module, "contract", "hooks", "log"].iter().chain(*allowed).any(|it| *it == target)
                || CROSSINGS.iter().any(|(from, to)| name.starts_with(from) && path.starts_with(to))
        };
        // `super` at the top of a module would reach the others unseen.
        let depth = name.matches('/').count() - usize::from(name.ends_with("/mod.rs"));
        let escapes = IMPORTS.iter().map(|(other, _)| format!("{}{other}::", "super::".repeat(depth + 1)));
        breaches.extend(escapes.filter(|it| code.contains(it)).map(|it| format!("{name}: {it}")));
        breaches
            .extend(imports(code).into_iter().filter(|it| !is_allowed(it)).map(|it| format!("{name}: {it}")));
    }
    assert!(breaches.is_empty(), "{breaches:#?}");
}

#[test]
fn only_the_store_has_sql() {
    forbid(&["rusqlite", "\"SELECT ", "INSERT INTO", "DELETE FROM", "PRAGMA "], |name| {
        !name.starts_with("store/")
    });
}

#[test]
fn only_the_platform_is_unsafe_or_knows_the_system() {
    forbid(&["unsafe {", "unsafe fn", "unsafe impl", "unsafe_code", "target_os"], |it| {
        !it.starts_with("platform/")
    });
}

/// Each kind of operation that the daemon has, with the name of its request type.
fn kinds() -> Vec<(String, String)> {
    let named = |(kind, request): (String, Value)| (kind, request["title"].as_str().unwrap().to_owned());
    schema::requests().into_iter().map(named).collect()
}

#[test]
fn the_engine_and_the_routers_name_no_kind_of_operation() {
    let (kinds, sources) = (kinds(), sources());
    assert!(kinds.contains(&("task.submit".into(), "SubmitTask".into())), "{kinds:?}");
    for (name, code) in sources.iter().filter(|(it, _)| it.starts_with("engine/") || it.starts_with("http/"))
    {
        let imported: BTreeSet<_> = code
            .split("crate::contract::")
            .skip(1)
            .flat_map(|path| path.split(';').next().unwrap().split(|c: char| !c.is_alphanumeric()))
            .collect();
        // The engine makes retries itself.
        for (kind, request) in
            kinds.iter().filter(|it| it.0 != "operation.retry" || name.starts_with("http/"))
        {
            let is_named = imported.contains(request.as_str()) || code.contains(&format!("\"{kind}\""));
            assert!(!is_named, "{name} names {request}");
        }
    }
}

#[test]
fn nothing_is_decided_by_part_of_a_kinds_name_or_by_a_key_of_details() {
    forbid(&["kind.starts_with(", "kind.contains(", "details.other.contains_key("], |_| true);
}

#[test]
fn there_are_at_most_75_crates_and_no_async_runtime() {
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--offline", "--edges", "normal", "--prefix", "none"]).current_dir(source_root());
    let tree = Coyard::new(tree).ok().stdout();
    let crates: BTreeSet<Vec<_>> = tree.lines().map(|line| line.split(' ').take(2).collect()).collect();
    assert!((20..=75).contains(&crates.len()), "{} crates:\n{tree}", crates.len());
    for name in crates.iter().map(|name_and_version| name_and_version[0]) {
        let runtimes = ["tokio", "async-", "futures", "smol", "mio", "glommio", "monoio", "compio"];
        assert!(!runtimes.iter().any(|runtime| name.starts_with(runtime)), "{name} is async");
    }
    forbid(&["async fn", "async move", ".await?", ".await;"], |_| true);
}

#[test]
fn the_top_level_holds_only_what_it_should() {
    let wanted = [
        "CHANGELOG.md",
        "Cargo.lock",
        "Cargo.toml",
        "LICENSE",
        "README.md",
        "man",
        "schemas",
        "src",
        "tests",
    ];
    // What building and packaging leave beside them.
    let passing = ["target", "vendor", "debian", "Cargo.toml.orig"];
    let names =
        fs::read_dir(source_root()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let found: BTreeSet<_> =
        names.filter(|it| !it.starts_with('.') && !passing.contains(&it.as_str())).collect();
    assert_eq!(Vec::from_iter(found), wanted);
}
