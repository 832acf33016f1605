//! Telling text from the sequences that colour it or move the cursor.

/// How far into a sequence a stream is, since one may come in pieces.
#[derive(Clone, Copy, Default)]
pub enum Escapes {
    #[default]
    Outside,
    Begun,
    /// After `ESC [`.
    Control,
}

impl Escapes {
    pub fn strip(text: &str) -> Vec<u8> {
        let mut plain = Vec::new();
        Self::default().copy_text(text.as_bytes(), &mut plain);
        plain
    }

    /// Adds the text in the stream's next `bytes` to `plain`.
    pub fn copy_text(&mut self, bytes: &[u8], plain: &mut Vec<u8>) {
        for &byte in bytes {
            *self = match (*self, byte) {
                (_, 0x1b) => Self::Begun,
                (Self::Begun, b'[') => Self::Control,
                (Self::Begun, b' '..=b'/') | (Self::Control, b' '..=b'?') => *self,
                (Self::Begun | Self::Control, b'0'..=b'~') => Self::Outside,
                _ => {
                    plain.push(byte);
                    Self::Outside
                }
            };
        }
    }
}
