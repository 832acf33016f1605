//! One caller's write, from being handed to the writer thread until it is answered.

use super::sql::is_storage_failure;
use super::{Db, Tx};
use crate::contract::{Error, Result, Timestamp};
use crate::platform::threads;

pub trait Write: Send {
    /// Runs the change. It is run again if the transaction is.
    fn run(&mut self, tx: &Tx) -> Result<()>;
    /// Completes the answer from what the transaction now holds.
    fn read_back(&mut self, db: &Db);
    /// Gives the caller its answer, or the error of the commit.
    fn answer(self: Box<Self>, committed: Result<()>);
}

pub(super) fn new<T: Send + 'static>(
    change: impl FnMut(&Tx) -> Result<T> + Send + 'static,
    read_back: impl Fn(&Db, T) -> Result<T> + Send + 'static,
    answer: impl FnOnce(Result<T>) + Send + 'static,
) -> Box<dyn Write> {
    let (change, read_back, answer) = (Box::new(change), Box::new(read_back), Box::new(answer));
    Box::new(TypedWrite { change, read_back, answer, outcome: None })
}

#[expect(clippy::type_complexity, reason = "each is named by its field")]
struct TypedWrite<T> {
    change: Box<dyn FnMut(&Tx) -> Result<T> + Send>,
    read_back: Box<dyn Fn(&Db, T) -> Result<T> + Send>,
    answer: Box<dyn FnOnce(Result<T>) + Send>,
    outcome: Option<Result<T>>,
}

impl<T: Send> Write for TypedWrite<T> {
    fn run(&mut self, tx: &Tx) -> Result<()> {
        self.outcome.insert(contained(|| (self.change)(tx))).as_ref().map(drop).map_err(Clone::clone)
    }

    fn read_back(&mut self, db: &Db) {
        self.outcome = self.outcome.take().map(|changed| contained(|| (self.read_back)(db, changed?)));
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        committed.err().map(Err).or(self.outcome).map(self.answer);
    }
}

pub(super) fn contained<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    threads::contain(body).unwrap_or_else(|panic| Err(Error::internal(format!("a write panicked: {panic}"))))
}

impl Tx<'_> {
    /// Runs one write so that its failure undoes only itself. An error here fails the whole transaction.
    pub fn apply(&self, write: &mut dyn Write) -> Result<()> {
        let lengths = self.pending.borrow().lengths();
        self.now.set(Timestamp::now());
        // A savepoint copies each page that is changed, and is not needed while there is nothing else to keep.
        let [enter, undo, leave]: [&[&str]; 3] =
            match self.connection.total_changes() == self.changes_at_start {
                true => [&[], &["ROLLBACK", "BEGIN IMMEDIATE"], &[]],
                false => [&["SAVEPOINT job"], &["ROLLBACK TO job"], &["RELEASE job"]],
            };
        let run = |statements: &[&str]| statements.iter().try_for_each(|sql| self.run(sql, ()).map(drop));
        run(enter)?;
        if let Err(error) = write.run(self) {
            if is_storage_failure(&error) || self.connection.is_autocommit() {
                return Err(error);
            }
            run(undo)?;
            self.pending.borrow_mut().truncate(lengths);
        }
        self.write_environments()?;
        run(leave)
    }
}
