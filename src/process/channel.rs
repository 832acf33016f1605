//! Messages on a stream socket: two 32-bit lengths, that much JSON, and that many raw bytes.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;

const HEAD: usize = 8;

pub fn encode(message: &impl Serialize, bytes: &[u8], into: &mut Vec<u8>) {
    let json = serde_json::to_vec(message).unwrap_or_default();
    into.extend([json.len(), bytes.len()].map(|length| (length as u32).to_be_bytes()).as_flattened());
    into.extend(json);
    into.extend(bytes);
}

/// What has been read and not yet taken.
#[derive(Default)]
pub struct Inbox(BytesMut);

impl Inbox {
    /// Reads once. False if the connection has ended.
    pub fn fill(&mut self, read: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> bool {
        let mut buffer = [0; 16 << 10];
        match read(&mut buffer) {
            Ok(count) => {
                self.0.extend_from_slice(&buffer[..count]);
                count > 0
            }
            Err(error) => matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted),
        }
    }

    /// The next whole message that this version understands.
    pub fn take<T: DeserializeOwned>(&mut self) -> Option<(T, Bytes)> {
        loop {
            let mut head = self.0.get(..HEAD)?;
            let (json, bytes) = (head.get_u32() as usize, head.get_u32() as usize);
            if self.0.len() < HEAD + json + bytes {
                return None;
            }
            let whole = self.0.split_to(HEAD + json + bytes).freeze();
            if let Ok(message) = serde_json::from_slice(&whole[HEAD..HEAD + json]) {
                return Some((message, whole.slice(HEAD + json..)));
            }
        }
    }
}
