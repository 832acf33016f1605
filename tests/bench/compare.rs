//! `cargo bench [-- WORD…]`: coyard beside the peers found on PATH and beside bare floors, alternating in one run.
//!
//! Only groups whose name holds one of the words are run. Figures are medians, and verdicts are ratios.

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod fairness;
mod fleet;
mod floor;
mod harness;
mod history;
mod keepers;
mod latency;
mod peers;
mod services;
mod survey;
mod tasks;
mod terminal;
mod throughput;
mod ui;

use harness::Report;

type Group = (&'static str, fn(&mut Report));

const GROUPS: &[Group] = &[
    ("latency", latency::run),
    ("keepers", keepers::run),
    ("throughput", throughput::run),
    ("terminal", terminal::run),
    ("fairness", fairness::run),
    ("history", history::run),
    ("services", services::run),
    ("tasks", tasks::run),
    ("merge-queue", tasks::merge_queue),
    ("agents", agents::run),
    ("fleet", fleet::run),
    ("survey", survey::run),
    ("ui", ui::run),
];

fn main() {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let mut report = Report::default();
    for (name, run) in GROUPS {
        if words.is_empty() || words.iter().any(|word| name.contains(word)) {
            println!("\n{name}");
            run(&mut report);
        }
    }
    report.conclude();
}
