//! Handing callers' channels to keepers, which may not exist yet.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Keepers;
use super::link::Link;
use super::protocol::Request;
use crate::contract::terminal::TerminalStatus;

type Slot = Mutex<Option<OwnedFd>>;

/// The channels that wait for a keeper, each with the name of its tree.
#[derive(Default)]
pub struct Channels(Vec<(String, Weak<Slot>)>);

/// While this lives, a channel goes on waiting for its keeper.
pub struct Offer {
    _slot: Arc<Slot>,
}

impl Channels {
    pub fn hand_over(&mut self, name: &str, link: &Link) {
        for (name, slot) in self.0.extract_if(.., |(it, _)| it == name) {
            if let Some(channel) = slot.upgrade().and_then(|slot| slot.lock().take()) {
                link.send(&Request::Attach { name }, &[], &[channel.as_fd()]);
            }
        }
    }
}

impl Keepers {
    /// Keeps `channel` for the keeper that is next given the tree called `name`, or until [`Self::attach`].
    pub fn offer(&self, name: String, channel: OwnedFd) -> Offer {
        let (slot, waiting) = (Arc::new(Mutex::new(Some(channel))), &mut self.channels.lock().0);
        waiting.retain(|(_, slot)| slot.strong_count() > 0);
        waiting.push((name, Arc::downgrade(&slot)));
        Offer { _slot: slot }
    }

    /// Gives the tree called `name` the channels that were offered for it, if it has a keeper.
    pub fn attach(&self, name: &str) {
        let mut channels = self.channels.lock();
        self.link_of(name).inspect(|link| channels.hand_over(name, link));
    }

    pub fn terminal(&self, name: &str) -> Option<TerminalStatus> {
        self.link_of(name)?.state.lock().terminal
    }
}
