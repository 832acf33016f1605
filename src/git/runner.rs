//! How the `git` program is started.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use super::Result;
use crate::contract::{Context, Environment, OsText};

pub trait Runner {
    /// The variables of whoever git is run for.
    fn env(&self) -> &Environment;

    /// Runs a program to its end. An exit status other than 0 is not an error.
    fn run(&mut self, invocation: Invocation) -> Result<Output>;

    /// Tells the user something.
    fn say(&mut self, line: &str);
}

pub struct Invocation<'a> {
    pub argv: &'a [OsText],
    pub cwd: &'a Path,
    pub env: &'a Environment,
    pub stdin: Option<&'a [u8]>,
    /// No more than this much of its standard output is needed.
    pub limit: usize,
    /// The user sees what it prints. Only the end of that is returned, as `stderr`.
    pub is_shown: bool,
    /// It must not be stopped half way.
    pub is_shielded: bool,
}

pub struct Output {
    pub succeeded: bool,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// Runs git as a plain child of this process, for commands that are short and change nothing.
pub struct Direct<'a>(pub &'a Environment);

impl Runner for Direct<'_> {
    fn env(&self) -> &Environment {
        self.0
    }

    fn run(&mut self, invocation: Invocation) -> Result<Output> {
        Ok(capture(&invocation).cannot("run git")?)
    }

    fn say(&mut self, _: &str) {}
}

fn capture(&Invocation { argv, cwd, env, stdin, limit, .. }: &Invocation) -> io::Result<Output> {
    let (program, args) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(&program.0);
    command.args(args.iter().map(|word| &word.0)).current_dir(cwd);
    command.env_clear().envs(env.iter().map(|(name, value)| (&name.0, &value.0)));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (input, output, errors) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    // Each pipe has a thread, since any of them can fill.
    let read = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new;
        if let Some((mut pipe, bytes)) = input.zip(stdin) {
            thread().spawn_scoped(scope, move || pipe.write_all(bytes))?;
        }
        thread().spawn_scoped(scope, || errors.map(|mut pipe| pipe.read_to_end(&mut stderr)))?;
        output.map(|pipe| pipe.take(limit as u64).read_to_end(&mut stdout)).transpose()
    });
    let status = child.wait()?;
    read?;
    Ok(Output { succeeded: status.success() || stdout.len() == limit, stdout, stderr })
}
