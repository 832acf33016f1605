//! The program's start, in place of the standard library's. That one reads `/proc/self/maps` and maps a second stack
//! only to word a stack overflow better, which takes a twentieth of a quick call.

use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

use super::threads;

/// What the standard library exits with after a panic.
const PANICKED: u8 = 101;

/// Makes `$main` the program. It takes the words after the program's name, and returns the exit status.
macro_rules! entry_point {
    ($main:path) => {
        #[allow(unsafe_code)]
        #[cfg_attr(not(test), unsafe(export_name = "main"))]
        #[cfg_attr(test, allow(dead_code))]
        extern "C" fn enter(count: libc::c_int, words: *const *const libc::c_char) -> libc::c_int {
            // SAFETY: these are the arguments of C's `main`.
            unsafe { $crate::platform::entry::run($main, count, words) }
        }
    };
}
pub(crate) use entry_point;

/// # Safety
/// `words` must point to `count` C strings.
pub unsafe fn run(main: fn(&[OsString]) -> u8, count: c_int, words: *const *const c_char) -> c_int {
    // SAFETY: the caller's promise.
    let word = |index| OsStr::from_bytes(unsafe { CStr::from_ptr(*words.offset(index)) }.to_bytes()).into();
    let words: Vec<OsString> = (1..count as isize).map(word).collect();
    // SAFETY: the path is NUL-terminated.
    unsafe {
        // Or the first file to be opened would be taken for that stream. A new descriptor is the lowest free one.
        for _ in (0..3).filter(|&stream| libc::fcntl(stream, libc::F_GETFD) == -1) {
            if libc::open(c"/dev/null".as_ptr(), libc::O_RDWR) == -1 {
                libc::abort();
            }
        }
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
    }
    threads::contain(|| main(&words)).unwrap_or(PANICKED).into()
}
