//! Finding and stopping, without a daemon, the processes that the last one left running.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::contract::request::OPERATION_VARIABLE;
use crate::contract::service::SERVICE_VARIABLE;
use crate::contract::{OperationId, Span};
use crate::platform::home::Home;
use crate::platform::tree::Tree;
use crate::process::orphans;
use crate::services::{files, upgrade};
use crate::store::upkeep::Snapshot;

/// What an operation's processes have in their environment.
pub fn marker(id: impl std::fmt::Display) -> String {
    format!("{OPERATION_VARIABLE}={id}")
}

/// Each tree, with its name if it has one.
pub struct Survivors(Vec<(Tree, Option<String>)>);

impl Survivors {
    /// The status files find them even if the database is ruined, and the database finds those that have none.
    pub fn find(home: &Home) -> Self {
        // What an ended operation left in the background lives on.
        let is_background =
            |name: &String| name.parse::<OperationId>().is_ok() && orphans::has_ended(home, name);
        let named = orphans::names(home).filter(|name| !is_background(name));
        let mut markers = BTreeMap::from_iter(named.map(|name| (name.clone(), marker(name))));
        let unfinished = Snapshot::of_file(&home.database()).and_then(|snapshot| snapshot.unfinished(home));
        for (is_service, id) in unfinished.unwrap_or_default() {
            let (name, marker) = match is_service {
                true => (files::keeper_name(&id), format!("{SERVICE_VARIABLE}={}", files::marker(home, &id))),
                false => (id.clone(), marker(id)),
            };
            markers.insert(name, marker);
        }
        let named = markers.into_iter().map(|(name, it)| (orphans::find(home, &name, Some(it)), Some(name)));
        Self(named.chain(upgrade::all_trees(home).map(|tree| (tree, None))).collect())
    }

    /// Nothing says that anything was running, let alone still is.
    pub fn has_no_leads(&self) -> bool {
        self.0.is_empty()
    }

    pub fn pids(&self) -> BTreeSet<i32> {
        self.0.iter().flat_map(|(tree, _)| tree.pids()).collect()
    }

    /// Only the holder of the daemon's lock may do this. Without its status file, a service counts as stopped on
    /// purpose.
    pub fn stop(mut self, home: &Home, grace: Span) {
        // A process can be in two trees, and many take a second SIGTERM for a demand to quit at once.
        self.0.sort_by_key(|(tree, _)| Reverse(tree.pids().len()));
        let mut signalled = BTreeSet::new();
        let signal = |(tree, name): (Tree, _)| {
            let is_new = tree.pids().into_iter().filter(|&pid| signalled.insert(pid)).count() > 0;
            (tree.stop(is_new.then_some(libc::SIGTERM), grace), name)
        };
        orphans::end_epoch(home);
        for (mut stopping, name) in Vec::from_iter(self.0.into_iter().map(signal)) {
            stopping.wait();
            name.filter(|_| stopping.pids().is_empty()).inspect(|name| orphans::forget(home, name));
        }
    }
}
