//! Running git for an operation.

use std::io::{self, Seek, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use super::{Captured, Command, Halt, Run};
use crate::contract::{Context, Environment, FailureCode};
use crate::git::{self, Invocation, Output, Runner};
use crate::platform::files;

impl Runner for Run<'_> {
    fn env(&self) -> &Environment {
        Run::env(self)
    }

    fn run(
        &mut self,
        Invocation { argv, cwd, env, stdin, is_shown, is_shielded, .. }: Invocation,
    ) -> git::Result<Output> {
        let stdin = stdin.map(|bytes| unnamed_file(self.host().home.root(), bytes));
        let (stdin, mut captured) =
            (stdin.transpose().cannot("pass input to git")?.map(Into::into), Captured::default());
        let printed = self.printed();
        let capture = (!is_shown).then_some(&mut captured);
        let outcome =
            self.command(Command { env: Some(env), stdin, capture, is_shielded, ..Command::new(argv, cwd) });
        // The operation's exit code is not git's.
        self.set_exit_code(None);
        let succeeded = match outcome {
            Ok(()) => true,
            Err(Halt::Failed(failure)) if failure.code == FailureCode::ExitNonzero => false,
            Err(Halt::Failed(failure) | Halt::Partial(failure)) => return Err(git::Error::Failed(failure)),
            Err(Halt::Cancelled) => return Err(git::Error::Cancelled),
        };
        let stderr = if is_shown && !succeeded { self.output_since(printed).into() } else { captured.stderr };
        Ok(Output { succeeded, stdout: captured.stdout, stderr })
    }

    fn say(&mut self, line: &str) {
        Run::say(self, line);
    }
}

impl Run<'_> {
    /// The end of what the operation has printed since [`Self::printed`] gave `start`.
    pub fn output_since(&self, start: u64) -> String {
        let length = self.printed().saturating_sub(start).min(2000);
        self.host().logs.open(self.operation().id).last_text(length as usize).trim().to_owned()
    }
}

impl From<git::Error> for Halt {
    fn from(error: git::Error) -> Self {
        match error {
            git::Error::Failed(failure) => Self::Failed(failure),
            git::Error::Cancelled => Self::Cancelled,
            git::Error::Other(error) => error.into(),
        }
    }
}

fn unnamed_file(directory: &Path, contents: &[u8]) -> io::Result<OwnedFd> {
    let path = directory.join(format!(".coyard-{}", ulid::Ulid::generate()));
    let mut file = files::private().create_new(true).open(&path)?;
    std::fs::remove_file(path)?;
    file.write_all(contents)?;
    file.rewind()?;
    Ok(file.into())
}
