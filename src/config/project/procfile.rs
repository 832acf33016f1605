//! Services from a `Procfile`, for a project that has no `coyard.toml`.

use std::path::Path;

use super::values::{Port, Script};
use super::{ProjectFile, Service, check};
use crate::config::source::Source;
use crate::contract::Result;

/// The first that exists is read.
const NAMES: [&str; 2] = ["Procfile.dev", "Procfile"];
/// By Heroku's convention, this one runs to its end before the others start.
const RELEASE: &str = "release";
const ENV_FILE: &str = ".env";

pub fn find(root: &Path) -> Result<Option<Source>> {
    NAMES.iter().find_map(|name| Source::read(&root.join(name)).transpose()).transpose()
}

/// The `env_file` of a project that does not name one.
pub fn default_env_file(root: &Path) -> Option<String> {
    root.join(ENV_FILE).is_file().then(|| ENV_FILE.to_owned())
}

pub fn parse(source: &Source) -> Result<ProjectFile> {
    let (mut file, mut at) = (ProjectFile::default(), 0);
    for line in source.text.split_inclusive('\n') {
        let span = at..at;
        at += line.len();
        let fault = |message: &str| source.syntax_fault(Some(span.clone()), message);
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        // A name may hold colons itself, as in `watch:css: npm run css`.
        let spaced = line.split_once(": ").filter(|(name, _)| !name.contains(' '));
        let (name, command) =
            spaced.or(line.split_once(':')).ok_or_else(|| fault("expected NAME: COMMAND"))?;
        let name = name.trim_end_matches([' ', '\t']);
        check::check_name("a service", name).map_err(|error| fault(&error.message))?;
        let run = Script::try_from(toml::Value::from(command.trim_start())).map_err(fault)?;
        let oneshot = name == RELEASE;
        let service = Service { port: (!oneshot).then_some(Port::Auto), oneshot, ..Service::new(run) };
        if file.services.insert(name.to_owned(), service).is_some() {
            return Err(fault(&format!("`{name}` is declared twice; rename one")));
        }
    }
    if file.services.contains_key(RELEASE) {
        let others = file.services.values_mut().filter(|service| !service.oneshot);
        others.for_each(|service| service.needs.push(RELEASE.to_owned()));
    }
    file.env_file = source.path.parent().and_then(default_env_file);
    check::check(&file).map_err(|fault| source.fault(None, fault.message))?;
    Ok(file)
}
