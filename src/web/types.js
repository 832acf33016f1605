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
 * @property {Plan | null} plan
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
 * @property {string | null} mended_by
 * @property {string | null} continues
 * @property {string | null} continued_by
 * @property {string | null} cpu_time
 * @property {number | null} peak_memory_bytes
 * @property {boolean} erased
 * @property {string | null} due_at
 * @property {boolean} output_lost
 * @property {string} created_at
 * @property {string | null} started_at
 * @property {string | null} finished_at
 */

/**
 * @typedef {object} Plan
 * @property {string} [task_id]
 * @property {{ task_id: string }[]} [tasks]
 * @property {PlannedStep[]} [steps]
 */

/** @typedef {{ name: string } | { actions: { steps: PlannedStep[] }[] }} PlannedStep A command, or other actions. */

/**
 * @typedef {object} TaskProject
 * @property {Path} project
 * @property {Record<string, number | undefined>} states
 * @property {number} ready
 * @property {number} attention
 * @property {boolean} has_fleet
 */

/** @typedef {{ items: TaskProject[] }} TaskProjects */
/** @typedef {{ projects: { project: Path, total: number, items: Operation[] }[] }} Failures */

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
/** @typedef {Pick<Operation, 'id' | 'project' | 'title' | 'state' | `${'created' | 'due' | 'started' | 'finished'}_at`>} Bar */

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
 * @property {(Operation & { terminal: { attached: number } | null })[]} running
 * @property {Operation[]} queued
 * @property {number} queued_total
 * @property {Operation[]} recent
 * @property {Task[]} attention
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
 * @property {{ text: string, printed_at?: string }[]} items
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
 * @property {boolean} has_terminal
 * @property {boolean} [changed]
 * @property {boolean} [orphaned]
 * @property {number} [cpu_percent]
 * @property {number} [memory_bytes]
 */

/** @typedef {Page<Service> & { problem?: { message: string } | null }} ServicePage */

/**
 * @typedef {object} Task
 * @property {string} id
 * @property {Path} project
 * @property {string} title
 * @property {string} state
 * @property {string | null} name
 * @property {number} priority
 * @property {{ code: string, message: string } | null} attention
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
 * @property {Submission | null} submission
 * @property {string | null} feedback
 * @property {{ strategy: string, target_branch: string, candidate_commit: string | null } | null} integration
 * @property {string} created_at
 */

/**
 * @typedef {object} Submission
 * @property {string | null} commit
 * @property {string} summary
 * @property {boolean} [is_empty]
 * @property {string[]} [changed_checks]
 * @property {{ message: string, operation_id: string }} [failure]
 */

/**
 * @typedef {object} Changes
 * @property {string} assignment_id
 * @property {string | null} to_commit
 * @property {string[]} [changed_checks]
 * @property {number} added
 * @property {number} removed
 * @property {ChangedFile[]} files
 */

/**
 * @typedef {object} ChangedFile
 * @property {Path} path
 * @property {Path | null} old_path
 * @property {string} status
 * @property {string | null} old_mode
 * @property {string | null} new_mode
 * @property {number | null} added Null for a binary file.
 * @property {number | null} removed
 */

/**
 * @typedef {object} TaskResult
 * @property {string} task_id
 * @property {string} title
 * @property {string} submitted_commit
 * @property {'integrated' | 'already_applied' | 'handed_back' | 'not_integrated'} outcome
 * @property {{ message: string } | null} failure
 */

/**
 * @typedef {object} Fleet
 * @property {string} state
 * @property {string} provider
 * @property {number} agents
 * @property {number} attempts
 * @property {string} timeout
 * @property {boolean} integrate
 * @property {boolean} push
 * @property {{ message: string } | null} pause
 */

/**
 * @typedef {object} FleetStatus
 * @property {Path} project
 * @property {Fleet | null} fleet
 * @property {string[]} providers
 * @property {Worker[]} workers
 * @property {{ ready: number, landed: number }} counts
 */

/**
 * @typedef {object} Worker
 * @property {Task} task
 * @property {string} agent
 * @property {string} operation_id
 * @property {number} attempt
 * @property {string | null} started_at
 */

/** @typedef {{ text: string, revision: string, next_offset: number, eof: boolean }} TextPage */
/** @typedef {{ name: string, role: string, project: Path, provider: string | null, operation_id: string | null }} Agent */
/** @typedef {{ id: string, from: string, text: string, sent_at: string }} Message */
/** @typedef {{ items: { project: Path, unread: number }[] }} Inboxes */

export {};
