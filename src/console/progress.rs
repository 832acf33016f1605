//! A line on the terminal that shows what is being waited for, and for how long.

use std::io;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, Sender, unbounded};

use super::screen::{escape_controls, fit};
use super::views;
use crate::platform::{stdio, threads};

const ERASE_LINE: &str = "\r\x1b[K";

/// The line is erased when this is dropped.
pub struct Progress(Option<(Sender<String>, JoinHandle<()>)>);

impl Progress {
    pub fn start() -> Self {
        let (sender, lines) = unbounded::<String>();
        let draw = move || {
            let (began, mut line) = (Instant::now(), String::new());
            loop {
                match lines.recv_timeout(Duration::from_secs(1)) {
                    Ok(newer) => line = lines.try_iter().last().unwrap_or(newer),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return write(ERASE_LINE),
                }
                let elapsed = Duration::from_secs(began.elapsed().as_secs());
                let clock = if elapsed.is_zero() {
                    String::new()
                } else {
                    format!(" · {}", views::duration(elapsed))
                };
                let room = stdio::terminal_width(&io::stderr()).unwrap_or(80).saturating_sub(clock.len() + 1);
                write(&format!(
                    "{ERASE_LINE}{}{clock}",
                    fit(&format!("coyard: {}", escape_controls(&line)), room)
                ));
            }
        };
        Self(threads::spawn("progress", draw).ok().map(|thread| (sender, thread)))
    }

    pub fn show(&self, line: String) {
        self.0.as_ref().map(|(sender, _)| sender.send(line));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            thread.join().ok();
        }
    }
}

fn write(text: &str) {
    stdio::write_all(&io::stderr(), text.as_bytes()).ok();
}

/// `[#####---------------] 5/20`
pub fn bar(done: usize, total: usize) -> String {
    const WIDTH: usize = 24;
    format!("[{:-<WIDTH$}] {done}/{total}", "#".repeat(WIDTH * done / total.max(1)))
}
