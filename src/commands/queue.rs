//! `op promote`, `queue pause` and `queue resume`.

use super::operations::OPERATION;
use crate::commands::args::{args, flag};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run};
use crate::console::screen::Screen;
use crate::contract::Result;
use crate::contract::control::{Pause, Promote, Promoted, QueueSet, Resume};
use crate::contract::request::Receipt;
use crate::contract::shape::Shape;

pub const COMMANDS: &[Command] = &[
    Command {
        name: "op promote",
        summary: "Move a queued operation to the front",
        about: "It goes ahead of everything in its project's queue and at its gates. What is running is not disturbed.",
        examples: &[("coyard op promote Q69G5FAV", "Run this one next")],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Promoted>>(),
        run: &Run(promote),
    },
    Command {
        name: "queue pause",
        summary: "Start nothing new in this project, or at a gate",
        about: "Running operations finish, and new ones are still accepted. A pause lasts through restarts.",
        examples: &[
            ("coyard queue pause", "Hold this project's queue"),
            ("coyard queue pause --gate gpu", "Free the GPUs as their jobs end"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<QueueSet>>(),
        run: &Run(|session, QueueArgs { gate }| session.record(&Pause { gate }, draw_queue)),
    },
    Command {
        name: "queue resume",
        summary: "Let a paused project or gate start operations again",
        about: "",
        examples: &[("coyard queue resume", "Let this project's queue go on")],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<QueueSet>>(),
        run: &Run(|session, QueueArgs { gate }| session.record(&Resume { gate }, draw_queue)),
    },
];

args! {
    struct PromoteArgs {
        operation: String = OPERATION,
    }

    struct QueueArgs {
        gate: Option<String> = flag("NAME", "This named gate, in every project, in place of this project").short('g'),
    }
}

fn promote(session: &Session, args: PromoteArgs) -> Result<Reply> {
    let request = Promote { operation_id: args.operation };
    session.record(&request, |screen, result| screen.line(format!("{} is next", result.promoted)))
}

fn draw_queue(screen: &mut Screen, queue: QueueSet) {
    let what = queue.gate.map_or("the project's queue".to_owned(), |gate| format!("gate {gate}"));
    screen.line(match (queue.paused, queue.changed) {
        (true, true) => format!("paused {what}"),
        (true, false) => format!("{what} was already paused"),
        (false, true) => format!("resumed {what}"),
        (false, false) => format!("{what} was not paused"),
    });
}
