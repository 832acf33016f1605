//! Plain data about repositories.

use super::words;

words! {
    #[derive(Default)]
    Strategy {
        /// Replay the submitted commits on the target.
        #[default]
        Rebase = "rebase",
        /// Join the two with a merge commit.
        Merge = "merge",
        /// Make one commit of the submitted ones.
        Squash = "squash",
    }
}
