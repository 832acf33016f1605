//! The project file that `init` writes, from what the project already has.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use serde_json::{Map, Value};

use super::check::check_name;
use super::values::{Port, Script};
use super::{ProjectFile, Service, procfile};
use crate::config::source::Source;
use crate::contract::{Result, to_json};

const HEADING: &str = "# This project's actions and services. `man coyard.toml` describes every key, and \
                       `coyard config check` checks them.\n";
/// For a project in which nothing is found.
const EXAMPLES: &str = include_str!("template.toml");

/// Scripts of `package.json` that run a server. The first that exists becomes a service.
const SERVER_SCRIPTS: [&str; 3] = ["dev", "start", "serve"];
/// Scripts that a package manager runs by itself.
const LIFECYCLE_SCRIPTS: [&str; 7] =
    ["install", "prepare", "prepublishOnly", "publish", "pack", "version", "dependencies"];

/// The text of the file, and what it declares.
pub fn generate(root: &Path) -> Result<(String, ProjectFile)> {
    let mut services = match procfile::find(root)? {
        Some(source) => procfile::parse(&source)?.services,
        None => Default::default(),
    };
    let mut actions = Actions::default();
    for target in make_targets(root) {
        actions.add("make", &target, &["make", &target]);
    }
    let (manager, scripts) = (package_manager(root), package_scripts(root)?);
    // Only npm takes the script's options for its own.
    let run_script = |name| [manager, "run", name].into_iter().chain((manager == "npm").then_some("--"));
    for name in scripts.keys().filter(|name| is_action(name, &scripts)) {
        actions.add(manager, name, &Vec::from_iter(run_script(name)));
    }
    if let Some(name) = SERVER_SCRIPTS.into_iter().find(|&name| scripts.contains_key(name))
        && services.is_empty()
    {
        // Vite does not read PORT.
        let run = match scripts[name].as_str().is_some_and(|line| line.starts_with("vite")) {
            true => Vec::from_iter(run_script(name)).join(" ") + " --port $PORT --strictPort",
            false => format!("{manager} run {name}"),
        };
        services
            .insert(name.to_owned(), Service { port: Some(Port::Auto), ..Service::new(Script::Shell(run)) });
    }
    if root.join("Cargo.toml").is_file() {
        for name in ["build", "test", "clippy", "fmt"] {
            actions.add("cargo", name, &["cargo", name]);
        }
    }

    let mut text = HEADING.to_owned();
    if actions.names.is_empty() && services.is_empty() {
        text += EXAMPLES;
    } else {
        text.extend(
            procfile::default_env_file(root).map(|name| format!("\nenv_file = {}\n", to_json(&name))),
        );
        text += &actions.text;
        text.extend(services.iter().map(|(name, service)| service_table(name, service)));
    }
    let source = Source { path: root.join(crate::platform::home::PROJECT_FILE), text };
    source.parse().map(|file| (source.text.clone(), file))
}

#[derive(Default)]
struct Actions {
    names: BTreeSet<String>,
    text: String,
}

impl Actions {
    /// A name that is taken gets the tool's before it, as in `cargo:test`.
    fn add(&mut self, tool: &str, name: &str, argv: &[&str]) {
        let name = if self.names.contains(name) { format!("{tool}:{name}") } else { name.to_owned() };
        if check_name("an action", &name).is_ok() && self.names.insert(name.clone()) {
            write!(self.text, "\n[actions.{}]\nrun = {}\n", key(&name), array(argv)).ok();
        }
    }
}

fn service_table(name: &str, service: &Service) -> String {
    let mut lines = vec![format!("\n[services.{}]", key(name))];
    // A JSON string is a TOML one, except that TOML wants DEL escaped too.
    lines.push(format!("run = {}", to_json(&service.run).to_string().replace('\x7f', r"\u007f")));
    lines.extend(service.oneshot.then(|| "oneshot = true".to_owned()));
    lines.extend((!service.needs.is_empty()).then(|| format!("needs = {}", array(&service.needs))));
    lines.extend(service.port.map(|_| "port = \"auto\"\n# ready = { port = true }".to_owned()));
    lines.join("\n") + "\n"
}

/// For a valid name.
fn key(name: &str) -> String {
    if name.contains(['.', ':']) { format!("\"{name}\"") } else { name.to_owned() }
}

/// For words that need no escapes.
fn array(words: &[impl AsRef<str>]) -> String {
    format!("[\"{}\"]", Vec::from_iter(words.iter().map(AsRef::as_ref)).join("\", \""))
}

/// The targets declared `.PHONY`, or without any, those that do not look like files.
fn make_targets(root: &Path) -> BTreeSet<String> {
    let read = |name| std::fs::read(root.join(name)).ok();
    let bytes = ["GNUmakefile", "makefile", "Makefile"].into_iter().find_map(read).unwrap_or_default();
    let text = String::from_utf8_lossy(&crate::platform::files::plain_lines(&bytes)).replace("\\\n", " ");
    let (mut phony, mut plain) = (BTreeSet::new(), BTreeSet::new());
    for line in text.lines().filter(|line| !line.starts_with('\t')) {
        match line.split('#').next().and_then(|line| line.split_once(':')) {
            Some((targets, rest)) if targets.trim() == ".PHONY" => phony.extend(rest.split_whitespace()),
            Some((targets, rest)) if !targets.contains(['=', '$']) && !rest.starts_with(['=', ':']) => {
                plain.extend(
                    targets.split_whitespace().filter(|it| !it.contains('.') && !root.join(it).is_file()),
                );
            }
            _ => {}
        }
    }
    let targets = if phony.is_empty() { plain } else { phony };
    targets.into_iter().map(str::to_owned).collect()
}

fn package_manager(root: &Path) -> &'static str {
    let locks =
        [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun"), ("bun.lockb", "bun")];
    locks.into_iter().find(|(lock, _)| root.join(lock).exists()).map_or("npm", |(_, manager)| manager)
}

fn package_scripts(root: &Path) -> Result<Map<String, Value>> {
    let Some(source) = Source::read(&root.join("package.json"))? else { return Ok(Map::new()) };
    let package: Value = serde_json::from_str(&source.text).map_err(|cause| source.fault(None, cause))?;
    Ok(package["scripts"].as_object().cloned().unwrap_or_default())
}

/// Whether a script is one that people run, and that ends.
fn is_action(name: &str, scripts: &Map<String, Value>) -> bool {
    let hooked = name.strip_prefix("pre").or(name.strip_prefix("post"));
    let is_hook = hooked.is_some_and(|it| scripts.contains_key(it) || LIFECYCLE_SCRIPTS.contains(&it));
    let stays = |word| SERVER_SCRIPTS.contains(&word) || ["watch", "preview"].contains(&word);
    let is_server = name.split(':').next().is_some_and(stays) || name.ends_with(":watch");
    !is_hook && !is_server && !LIFECYCLE_SCRIPTS.contains(&name)
}
