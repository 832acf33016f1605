//! Telling text from the sequences that colour it or move the cursor.

/// How far into a sequence a stream is, since one may come in pieces.
#[derive(Clone, Copy, Default)]
pub enum Escapes {
    #[default]
    Outside,
    Begun,
    /// After `ESC [`.
    Control,
    /// After `ESC ]`, as in a link or a window's title.
    Command,
}

impl Escapes {
    pub fn strip(text: &str) -> Vec<u8> {
        let mut plain = Vec::new();
        Self::default().copy_text(text.as_bytes(), &mut plain);
        plain
    }

    /// The length of the sequence that `bytes` starts with.
    pub fn length_at_start(bytes: &[u8]) -> usize {
        let mut state = Self::Outside;
        bytes.iter().take_while(|&&byte| !state.is_text(byte)).count()
    }

    /// Adds the text in the stream's next `bytes` to `plain`.
    pub fn copy_text(&mut self, bytes: &[u8], plain: &mut Vec<u8>) {
        plain.extend(bytes.iter().filter(|&&byte| self.is_text(byte)));
    }

    /// Moves on by one byte.
    fn is_text(&mut self, byte: u8) -> bool {
        *self = match (*self, byte) {
            (_, 0x1b) => Self::Begun,
            (Self::Begun, b'[') => Self::Control,
            (Self::Begun, b']') => Self::Command,
            (Self::Begun, b' '..=b'/') | (Self::Control, b' '..=b'?') => *self,
            (Self::Begun | Self::Control, b'0'..=b'~') | (Self::Command, 0x07) => Self::Outside,
            (Self::Command, _) if byte != b'\n' => Self::Command,
            _ => {
                *self = Self::Outside;
                return true;
            }
        };
        false
    }
}
