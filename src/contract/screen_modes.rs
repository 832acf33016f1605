//! The modes that a program's output has set on a terminal, so that they can be set on another or undone.

use std::collections::BTreeMap;

const ESC: u8 = 0x1b;
/// DEC private modes, which are off until a program sets them: cursor keys, the mouse, focus reports, bracketed paste.
const INPUT_MODES: [&str; 7] = ["1", "1000", "1002", "1003", "1004", "1006", "2004"];
const ALTERNATE_SCREENS: [&str; 3] = ["47", "1047", "1049"];
const VISIBLE_CURSOR: &str = "25";

#[derive(Default)]
pub struct ScreenModes {
    /// The start of a sequence whose end has not come yet.
    unfinished: Vec<u8>,
    /// The sequence that set each mode, by the one that resets it. Neither has its ESC.
    active: BTreeMap<String, String>,
}

impl ScreenModes {
    pub fn observe(&mut self, mut output: &[u8]) {
        loop {
            let start = if self.unfinished.is_empty() { memchr::memchr(ESC, output) } else { Some(0) };
            let Some((&byte, rest)) = start.and_then(|start| output[start..].split_first()) else { return };
            output = rest;
            if byte == ESC {
                self.unfinished.clear();
            }
            self.unfinished.push(byte);
            match self.unfinished[..] {
                [ESC] | [ESC, b'['] => {}
                [ESC, b'[', .., b' '..=b'?'] if self.unfinished.len() < 64 => {}
                _ => {
                    let sequence = std::mem::take(&mut self.unfinished);
                    self.apply(&String::from_utf8_lossy(&sequence[1..]));
                }
            }
        }
    }

    fn apply(&mut self, sequence: &str) {
        let between = |start: &str, end: &[char]| sequence.strip_prefix(start)?.strip_suffix(end);
        if let Some(numbers) = between("[?", &['h', 'l']) {
            for number in numbers.split(';') {
                let (high, low, is_high) =
                    (format!("[?{number}h"), format!("[?{number}l"), sequence.ends_with('h'));
                if number == VISIBLE_CURSOR {
                    self.set(&high, (!is_high).then_some(&low));
                } else if INPUT_MODES.contains(&number) || ALTERNATE_SCREENS.contains(&number) {
                    self.set(&low, is_high.then_some(&high));
                }
            }
        } else if let Some(level) = between("[>4", &['m']) {
            // xterm's modifyOtherKeys.
            self.set("[>4m", matches!(level, ";1" | ";2").then_some(sequence));
        } else if between("[>", &['u']).or(between("[<", &['u'])).is_some() {
            // kitty's keyboard protocol.
            self.set("[<u", sequence.starts_with("[>").then_some(sequence));
        } else if matches!(sequence, "=" | ">") {
            // The application keypad.
            self.set(">", (sequence == "=").then_some(sequence));
        }
    }

    fn set(&mut self, reset: &str, sequence: Option<&str>) {
        match sequence {
            Some(sequence) => self.active.insert(reset.to_owned(), sequence.to_owned()),
            None => self.active.remove(reset),
        };
    }

    pub fn is_full_screen(&self) -> bool {
        ALTERNATE_SCREENS.iter().any(|number| self.active.contains_key(&format!("[?{number}l")))
    }

    /// What sets these modes on a terminal that has none. Each screen has its own keyboard mode, so that comes last.
    pub fn setting(&self) -> String {
        self.active.values().rev().map(|sequence| format!("\x1b{sequence}")).collect()
    }

    pub fn resetting(&self) -> String {
        self.active.keys().map(|sequence| format!("\x1b{sequence}")).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_modes_that_are_still_set_count_wherever_the_stream_is_cut() {
        let output =
            b"\x1b[?1049h\x1b[?1;2004h\x1b=\x1b[31mtext\x1b[?25l\x1b[?2004l\x1b\x1b[>1u\x1b[>4;2m\x1b[>4;m";
        for cut in 0..=output.len() {
            let mut modes = ScreenModes::default();
            modes.observe(&output[..cut]);
            modes.observe(&output[cut..]);
            assert!(modes.is_full_screen());
            assert_eq!(modes.setting(), "\x1b[?25l\x1b[?1h\x1b[?1049h\x1b[>1u\x1b=");
            assert_eq!(modes.resetting(), "\x1b>\x1b[<u\x1b[?1049l\x1b[?1l\x1b[?25h");
        }
    }
}
