//! What a person at a terminal sees.

use std::ffi::CStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};

use crate::helpers::text;
use crate::support::*;

/// A command whose three streams and controlling terminal are one pseudo-terminal, 80 columns wide.
struct Terminal {
    command: Running,
    keyboard: File,
    coming: Receiver<Vec<u8>>,
    seen: Vec<u8>,
}

impl Terminal {
    #[allow(unsafe_code)]
    fn run(command: Coyard) -> Self {
        static NAMING: Mutex<()> = Mutex::new(());
        let open = |path: &str| {
            File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path).unwrap()
        };
        let mut near = open("/dev/ptmx");
        let size = libc::winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the descriptors are open, and the lock guards the buffer of `ptsname`.
        let far = unsafe {
            let _naming = NAMING.lock().unwrap();
            assert_eq!([libc::grantpt(near.as_raw_fd()), libc::unlockpt(near.as_raw_fd())], [0, 0]);
            let far = open(CStr::from_ptr(libc::ptsname(near.as_raw_fd())).to_str().unwrap());
            libc::ioctl(far.as_raw_fd(), libc::TIOCSWINSZ, &size);
            far
        };
        let mut command = command.stdin(far.try_clone().unwrap());
        command.command.stdout(far.try_clone().unwrap()).stderr(far);
        // SAFETY: these calls are async-signal-safe. Only one who leads no group can start a session.
        unsafe {
            command.command.pre_exec(|| {
                libc::setpgid(0, libc::getpgid(libc::getppid()));
                libc::setsid();
                Ok(_ = libc::ioctl(0, libc::TIOCSCTTY as _, 0))
            })
        };
        let (sender, coming) = mpsc::channel();
        let (command, keyboard) = (command.spawn(), near.try_clone().unwrap());
        std::thread::spawn(move || {
            let mut block = [0; 4096];
            while let Ok(count @ 1..) = near.read(&mut block) {
                sender.send(block[..count].to_vec()).ok();
            }
        });
        Self { command, keyboard, coming, seen: Vec::new() }
    }

    fn shows(&mut self, needle: &str) {
        while !String::from_utf8_lossy(&self.seen).contains(needle) {
            let more = self.coming.recv_timeout(PATIENCE);
            self.seen.extend(
                more.unwrap_or_else(|_| panic!("no {needle:?} in {:?}", String::from_utf8_lossy(&self.seen))),
            );
        }
    }

    fn press_ctrl_c(&mut self) {
        self.keyboard.write_all(b"\x03").unwrap();
        self.shows("^C");
    }

    fn finish(mut self, status: i32) -> String {
        self.seen.extend(std::iter::from_fn(|| self.coming.recv_timeout(PATIENCE).ok()).flatten());
        self.command.finish().exits(status);
        String::from_utf8(self.seen).unwrap()
    }
}

#[test]
fn a_command_that_prompts_does_not_hang() {
    let sandbox = Sandbox::new();
    assert_eq!(Terminal::run(sandbox.sh(&[], "read x || echo end of input")).finish(0), "end of input\r\n");
    assert!(Terminal::run(sandbox.sh(&[], "cat /dev/tty")).finish(1).contains("/dev/tty"));
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    let sandbox = Sandbox::new();
    sandbox.sh(&[], "true").ok();
    let list = || sandbox.coyard(["op", "list"]);
    assert!(Terminal::run(list()).finish(0).contains("\x1b[32msucceeded"));
    assert!(!Terminal::run(list().env("NO_COLOR", "1")).finish(0).contains('\x1b'));
    assert!(!list().ok().stdout().contains('\x1b'));
}

#[test]
fn a_table_is_aligned_and_fits_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox.sh(&[], "true").ok();
    sandbox.sh(&[], &format!("exit 3 # {}", "long ".repeat(50))).run();
    let table = Terminal::run(sandbox.coyard(["op", "list"]).env("NO_COLOR", "1")).finish(0);
    let columns: Vec<_> =
        table.lines().map(|line| line.find("WHAT").or(line.find("sh -c")).unwrap()).collect();
    assert_eq!(columns, [columns[0]; 3]);
    assert!(table.lines().all(|line| line.chars().count() <= 80), "{table}");
}

#[test]
fn stored_escape_sequences_stay_text() {
    let sandbox = Sandbox::new();
    let hostile = "\x1b]0;title\x07\u{9b}2J\u{202e}\r<script>";
    let (project, mut latch) = (sandbox.directory(hostile), sandbox.latch("shown"));
    let script = format!("echo '{hostile}' | tr -d '\\r'; {}", latch.wait());
    sandbox.detach_in(&project, &["--label", hostile], &script);
    latch.reached();
    let mut outputs = vec![sandbox.sh(&["--wait", "10ms"], &script).cwd(&project).run().exits(7)];
    for words in
        [&["op", "list", "-A"][..], &["op", "show", "last"], &["status"], &["events", "-A"], &["audit"]]
    {
        outputs.push(sandbox.coyard(words).cwd(&project).ok().printed("<script>"));
    }
    for output in outputs {
        let all = output.stdout() + &output.stderr();
        assert!(!all.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{all:?}");
    }
}

#[test]
fn a_wait_shows_live_progress_which_is_erased_before_the_output() {
    let sandbox = Sandbox::new();
    let mut held = sandbox.hold(&[]);
    let mut caller = Terminal::run(sandbox.sh(&[], "echo mine"));
    caller.shows("waiting for");
    let mut waiter = Terminal::run(sandbox.coyard(["op", "wait", "--all"]));
    waiter.shows("0/2");
    held.latch.release();
    assert!(caller.finish(0).ends_with("\r\x1b[Kmine\r\n"));
    assert!(waiter.finish(0).ends_with("\r\x1b[K2 operations succeeded\r\n"));
}

#[test]
fn ctrl_c_cancels_unless_the_caller_was_started_ignoring_it() {
    let sandbox = Sandbox::new();
    let mut foreground = Terminal::run(sandbox.sh(&[], "echo ready; exec sleep 300").interruptible());
    foreground.shows("ready");
    foreground.press_ctrl_c();
    assert!(foreground.finish(128 + libc::SIGINT).contains("cancelled"));

    // This is how a script starts what it runs in the background.
    sandbox.coyard(["queue", "pause"]).ok();
    let mut background = Terminal::run(sandbox.shell("trap '' INT; exec coyard run -- true"));
    background.shows("paused");
    background.press_ctrl_c();
    sandbox.coyard(["queue", "resume"]).ok();
    assert!(!background.finish(0).contains("cancel"));
}

#[test]
fn wide_tables_give_up_text_and_keep_ids_states_and_links() {
    let sandbox = Sandbox::new();
    let (project, long) = (sandbox.directory(&format!("{}end", "deep/".repeat(12))), "long ".repeat(20));
    let services = "web = { run = 'exec sleep 1000', port = 'auto' }\n\
                    worker = { run = 'exit 0', ready = { output = 'never' } }";
    std::fs::write(project.join("coyard.toml"), format!("[services]\n{services}")).unwrap();
    sandbox.coyard(["up"]).cwd(&project).run().exits(5);
    let running = sandbox.detach_in(&project, &["--label", &long], &format!("sleep 300 # {long}"));
    sandbox.detach_in(&project, &[], &format!("true # {long}"));
    let short = &running[running.len() - 8..];
    let tables = [
        (&["status"][..], format!("waits for {short}")),
        (&["status"], "services: 1 running, 1 failed (worker)".to_owned()),
        (&["ps", "-A"], text(&sandbox.coyard(["ps"]).cwd(&project).data()["items"][0]["link"])),
        (&["op", "list", "-A"], "/end  ".to_owned()),
        (&["audit", "-A"], "partially_succeeded".to_owned()),
    ];
    for (words, kept) in tables {
        let table = Terminal::run(sandbox.coyard(words).cwd(&project).env("NO_COLOR", "1")).finish(0);
        println!("{table}");
        // The first line of `status` is the project's whole path.
        assert!(table.contains(&kept) && table.lines().skip(1).all(|line| line.chars().count() <= 80));
    }
}

#[test]
fn the_way_to_the_next_page_comes_below_a_table() {
    let sandbox = Sandbox::new();
    sandbox.shell("coyard run true; coyard run true").ok();
    for words in [&["op", "list"][..], &["audit"]] {
        let table = Terminal::run(sandbox.coyard(words).args(["--limit", "1"])).finish(0);
        assert!(table.lines().last().unwrap().contains("add --after"), "{table}");
        sandbox.coyard(words).args(["--limit", "1"]).ok().said("add --after");
    }
}
