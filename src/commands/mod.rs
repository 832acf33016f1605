//! The command table. `table`, `args` and `session` define a row, and each other file holds some rows with their
//! arguments and handlers.

pub mod agents;
pub mod args;
mod attach;
mod clean;
mod daemon;
mod journal;
pub mod logs;
pub mod operations;
pub mod project;
mod queue;
pub mod run;
pub mod session;
mod status;
pub mod table;
pub mod tasks;
mod ui;
pub mod upkeep;
pub mod wait;

use self::table::Command;

/// The commands, under the headings of the help.
pub const SECTIONS: &[(&str, &[&[Command]])] = &[
    ("Run", &[run::COMMANDS, attach::COMMANDS]),
    ("Operations", &[operations::COMMANDS, wait::COMMANDS, queue::COMMANDS, &[clean::ERASE]]),
    ("Observe", &[status::COMMANDS, logs::COMMANDS, journal::COMMANDS, ui::COMMANDS]),
    ("Project", project::COMMANDS),
    ("Tasks", tasks::COMMANDS),
    ("Agents", agents::COMMANDS),
    ("Daemon", &[daemon::COMMANDS]),
    ("Upkeep", upkeep::COMMANDS),
];

pub fn all() -> impl Iterator<Item = &'static Command> {
    SECTIONS.iter().flat_map(|(_, groups)| groups.iter().copied().flatten())
}

/// The words that can follow `family`, or that can come first if it is empty.
pub fn next_words(family: &str) -> Vec<&'static str> {
    let mut words = Vec::new();
    for command in all().filter(|command| command.name.starts_with(family)) {
        let (first, second) = command.name.split_once(' ').unwrap_or((command.name, ""));
        let word = if family.is_empty() { Some(first) } else { (first == family).then_some(second) };
        words.extend(word.filter(|word| !word.is_empty() && !words.contains(word)));
    }
    words
}
