//! Pages of a list, and the cursors that lead from one to the next.

use serde::{Deserialize, Serialize};

use super::{Error, Result};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "PageOf{T}"))]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `after` to go on from the end of this page.
    pub next_cursor: String,
    pub has_more: bool,
}

pub const DEFAULT_ITEMS: usize = 50;
pub const MAX_ITEMS: usize = 1000;
/// A page ends with the item that takes it past this size.
const MAX_BYTES: usize = 1 << 20;

pub fn limit(asked: Option<usize>) -> Result<usize> {
    match asked.unwrap_or(DEFAULT_ITEMS) {
        limit @ 1..=MAX_ITEMS => Ok(limit),
        other => {
            Err(Error::invalid(format!("a page holds 1 to {MAX_ITEMS} items, not {other}")).argument("limit"))
        }
    }
}

impl<T: Serialize> Page<T> {
    /// Takes `(position, item)` rows, no more than fit. `cursor` is given the last position taken, if any.
    pub fn fill(
        rows: impl IntoIterator<Item = Result<(u64, T)>>,
        limit: usize,
        cursor: impl FnOnce(Option<u64>) -> String,
    ) -> Result<Self> {
        let mut rows = rows.into_iter();
        let (mut items, mut last, mut size) = (Vec::new(), None, Size(0));
        while items.len() < limit && size.0 < MAX_BYTES {
            let Some((position, item)) = rows.next().transpose()? else { break };
            serde_json::to_writer(&mut size, &item).ok();
            last = Some(position);
            items.push(item);
        }
        Ok(Self { items, next_cursor: cursor(last), has_more: rows.next().is_some() })
    }
}

struct Size(usize);

impl std::io::Write for Size {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Makes and reads the opaque cursors of one command and one subject.
pub struct Cursors(u64);

impl Cursors {
    pub fn new(command: &str, subject: impl AsRef<[u8]>) -> Self {
        Self(fingerprint([command.as_bytes(), b"\0", subject.as_ref()].concat()))
    }

    pub fn encode(&self, numbers: &[u64]) -> String {
        let body: String = numbers.iter().map(|number| format!(".{number:x}")).collect();
        format!("c{:012x}{body}", fingerprint(format!("{}{body}", self.0)) >> 16)
    }

    pub fn decode<const N: usize>(&self, cursor: &str) -> Result<[u64; N]> {
        let numbers = cursor.split('.').skip(1).map(|number| u64::from_str_radix(number, 16).ok());
        numbers
            .collect::<Option<Vec<u64>>>()
            .filter(|numbers| self.encode(numbers) == cursor)
            .and_then(|numbers| numbers.try_into().ok())
            .ok_or_else(|| {
                Error::invalid("that cursor is not one that this command gave for this subject")
                    .argument("after")
            })
    }

    /// The single position in `cursor`, or `start` without one.
    pub fn position(&self, cursor: Option<&str>, start: u64) -> Result<u64> {
        cursor.map_or(Ok(start), |cursor| self.decode(cursor).map(|[position]| position))
    }
}

/// FNV-1a: the same in every release, which the standard library's hashers do not promise.
pub fn fingerprint(bytes: impl AsRef<[u8]>) -> u64 {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    bytes.as_ref().iter().fold(0xcbf2_9ce4_8422_2325, step)
}
