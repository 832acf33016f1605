// The parts of the daemon's JSON that the page reads; schemas/ has the whole. No browser loads this file.

/** @typedef {string | number[]} Path A string, or its bytes when it is not UTF-8. */

/**
 * @template T
 * @typedef {{ items: T[], next_cursor: string, has_more: boolean }} Page
 */

/**
 * @typedef {object} JournalEvent
 * @property {number} sequence
 * @property {string} type
 * @property {Path} project
 * @property {string | null} operation_id
 * @property {Record<string, unknown>} payload
 */

/**
 * @typedef {object} Operation
 * @property {string} id
 * @property {string} kind
 * @property {Path} project
 * @property {string} state
 * @property {string} title
 * @property {string | null} label
 * @property {string} actor
 * @property {string} idempotency_key
 * @property {Record<string, unknown>} request
 * @property {{ task_id?: string, steps?: { name: string }[] } | null} plan
 * @property {unknown} result
 * @property {boolean} record
 * @property {string[]} gates
 * @property {{ message: string, operation_id: string | null }} [waiting_for]
 * @property {boolean} cancel_requested
 * @property {number | null} exit_code
 * @property {{ code: string, message: string } | null} failure
 * @property {Step[]} steps
 * @property {string | null} retry_of
 * @property {string | null} retried_by
 * @property {boolean} output_lost
 * @property {string} created_at
 * @property {string | null} started_at
 * @property {string | null} finished_at
 */

/**
 * @typedef {object} Step
 * @property {string} name
 * @property {string} state
 * @property {number} attempts
 * @property {string | null} message
 * @property {number} output_offset
 * @property {string | null} started_at
 * @property {string | null} finished_at
 */

/** @typedef {{ operation: Operation, replayed: boolean }} Receipt */
/** @typedef {{ occurred_at: string, action: string, actor: string, door: string }} AuditEntry */
/** @typedef {Pick<Operation, 'id' | 'project' | 'title' | 'state' | 'created_at' | 'started_at' | 'finished_at'>} Bar */

/**
 * @typedef {object} Status
 * @property {number} running
 * @property {number} queued
 * @property {ProjectStatus[]} projects
 * @property {Gate[]} gates
 * @property {{ operation_id: string, project: Path, pids: number[] }[]} leftovers
 * @property {boolean} disk_full
 */

/**
 * @typedef {object} ProjectStatus
 * @property {Path} project
 * @property {boolean} paused
 * @property {Operation[]} running
 * @property {Operation[]} queued
 * @property {number} queued_total
 * @property {Operation[]} recent
 */

/**
 * @typedef {object} Gate
 * @property {string} name
 * @property {boolean} paused
 * @property {number} slots
 * @property {{ slot: string, operation_id: string }[]} holders
 * @property {number} waiting
 */

/**
 * @typedef {object} LogPage
 * @property {{ text: string, service?: string }[]} items
 * @property {string} next_cursor
 * @property {boolean} has_more
 * @property {boolean} eof
 * @property {number} dropped_bytes
 * @property {number} start_offset
 * @property {number} end_offset
 * @property {number} size
 */

/** @typedef {{ start_offset: number, end_offset: number }} FoundLine */
/** @typedef {{ name: string, description: string | null, summary: string }} Action */

/**
 * @typedef {object} Service
 * @property {Path} project
 * @property {string} name
 * @property {string | null} description
 * @property {string} state
 * @property {number | null} pid
 * @property {number | null} port
 * @property {string | null} link
 * @property {string[]} needs
 * @property {number} restarts
 * @property {string | null} message
 * @property {string | null} since
 */

/** @typedef {Page<Service> & { problem?: { message: string } | null }} ServicePage */

/**
 * @typedef {object} Task
 * @property {string} id
 * @property {Path} project
 * @property {string} title
 * @property {string} state
 * @property {boolean} ready
 * @property {number} waiting_on
 * @property {string | null} base
 * @property {string | null} assignment_id
 * @property {string | null} owner
 * @property {boolean} has_feedback
 * @property {string} created_by
 * @property {string} created_at
 * @property {string} updated_at
 */

/**
 * @typedef {Task & {
 *   description: string,
 *   after: { id: string, title: string, state: string }[],
 *   assignments: Assignment[],
 *   closure: { by: string, summary: string | null, override_reason: string | null } | null,
 * }} TaskDocument
 */

/**
 * @typedef {object} Assignment
 * @property {string} id
 * @property {string} state
 * @property {string} owner
 * @property {string} operation_id
 * @property {Path | null} worktree
 * @property {boolean} worktree_removed
 * @property {string | null} branch
 * @property {{ commit: string | null, summary: string, submitted_at: string } | null} submission
 * @property {string | null} feedback
 * @property {{ strategy: string, target_branch: string, candidate_commit: string | null } | null} integration
 * @property {string} created_at
 */

/** @typedef {{ text: string, revision: string, next_offset: number, eof: boolean }} TextPage */
/** @typedef {TextPage & { to_commit: string | null, truncated: boolean }} Diff */
/** @typedef {{ name: string, role: string, project: Path, provider: string | null, operation_id: string | null }} Agent */
/** @typedef {{ id: string, from: string, text: string, sent_at: string }} Message */
/** @typedef {{ items: { project: Path, unread: number }[] }} Inboxes */

export {};
