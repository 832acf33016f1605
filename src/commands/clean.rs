//! `clean` and `op erase`.

use super::operations::OPERATION;
use crate::commands::args::{args, flag, switch};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run, Waiting};
use crate::console::screen::{Screen, Shrink, Style};
use crate::console::views;
use crate::contract::request::Receipt;
use crate::contract::shape::Shape;
use crate::contract::upkeep::{Clean, CleanItem, Cleaned, Erase, Erased};
use crate::contract::{Result, Span};

pub const ERASE: Command = Command {
    name: "op erase",
    summary: "Remove an ended operation's command line and output",
    about: "Use it when a secret has reached either. It erases the operation's other attempts too, and for a batch all \
            that it queued. The key, outcome and audit trail stay, so the key still stops a second run.\n\n\
            The database is rewritten, and other changes wait until that is done. Backups are not changed. \
            coyard-operations(7) says what else stays.",
    examples: &[("coyard op erase Q69G5FAV", "Erase a command that was given a token")],
    effect: Effect::Mutates,
    data: Shape::of::<Receipt<Erased>>(),
    run: &Run(erase),
};

pub const CLEAN: Command = Command {
    name: "clean",
    summary: "List the disk space that could be freed, and free it",
    about: "It looks in every project for the worktrees of ended tasks, the worktrees in which submissions are verified, \
            the service files of projects whose directory is gone, and old output. It deletes nothing without --yes.\n\n\
            A worktree that holds uncommitted or unintegrated work is listed with the reason, and never freed. To give \
            that work up, use `git worktree remove --force`. Records, keys and the audit trail are never freed.",
    examples: &[("coyard clean", "See what could be freed"), ("coyard clean --yes", "Free it")],
    effect: Effect::Mutates,
    data: Shape::of::<Receipt<Cleaned>>(),
    run: &Run(clean),
};

args! {
    struct EraseArgs {
        operation: String = OPERATION,
        waiting: Waiting,
    }

    struct CleanArgs {
        yes: bool = switch("Free it, instead of only listing it").short('y'),
        older_than: Option<Span> = flag("DURATION", "Output is old after this long; by default, 30 days"),
        waiting: Waiting,
    }
}

fn erase(session: &Session, args: EraseArgs) -> Result<Reply> {
    session.perform(&Erase { operation_id: args.operation }, args.waiting, |screen, result| {
        match result.erased[..] {
            [only] => screen.line(format!("erased {only}")),
            _ => screen.line(format!("erased {}", views::count(result.erased.len(), "operation"))),
        }
    })
}

fn clean(session: &Session, CleanArgs { yes, older_than, waiting }: CleanArgs) -> Result<Reply> {
    session.perform(&Clean { yes, older_than }, waiting, draw)
}

fn draw(screen: &mut Screen, Cleaned { items, bytes, freed }: Cleaned) {
    let (kept, free): (Vec<_>, Vec<_>) = items.iter().partition(|item| item.kept_because.is_some());
    let row = |item: &&CleanItem| {
        let (size, kind) = (views::size(item.bytes), item.kind.as_str().replace('_', " "));
        vec![
            size.into(),
            kind.into(),
            Shrink::CutStart.on(views::path(&item.path)),
            (&item.description).into(),
        ]
    };
    screen.table(&["SIZE", "KIND", "WHERE", "OF"], free.iter().map(row));
    screen.line(match (free.is_empty(), freed) {
        (true, _) => "nothing to free".to_owned(),
        (false, true) => format!("freed {}", views::size(bytes)),
        (false, false) => format!("`coyard clean --yes` frees {}", views::size(bytes)),
    });
    for item in kept {
        screen.line("");
        screen.line(format!(
            "kept {} ({}, {})",
            views::path(&item.path),
            views::size(item.bytes),
            item.description
        ));
        screen.line(Style::Dim.on(format!("  {}", item.kept_because.as_deref().unwrap_or_default())));
    }
}
