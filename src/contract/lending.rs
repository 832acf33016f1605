//! Naming the descriptors that come with a request on the Unix socket.

use std::fmt;
use std::str::FromStr;

use super::{Error, Result, json_as_text};

/// What each descriptor is for, in their order: `0,63,channel`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Lending {
    /// The numbers under which the command gets them.
    pub numbers: Vec<i32>,
    /// One more follows, for the messages of [`super::terminal`].
    pub has_channel: bool,
}

const CHANNEL: &str = "channel";

impl fmt::Display for Lending {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let words =
            self.numbers.iter().map(i32::to_string).chain(self.has_channel.then(|| CHANNEL.to_owned()));
        f.write_str(&Vec::from_iter(words).join(","))
    }
}

impl FromStr for Lending {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut words = Vec::from_iter(text.split_terminator(','));
        let has_channel = words.pop_if(|last| *last == CHANNEL).is_some();
        let numbers: Option<Vec<i32>> =
            words.iter().map(|word| word.parse().ok().filter(|number| matches!(number, 0 | 3..))).collect();
        match numbers.filter(|numbers| numbers.is_sorted_by(|a, b| a < b)) {
            Some(numbers) => Ok(Self { numbers, has_channel }),
            None => Err(Error::invalid("expected descriptor numbers other than 1 and 2, in rising order")),
        }
    }
}

json_as_text!(Lending, { "type": "string", "pattern": "^([0-9]+,?)*(channel)?$" });
