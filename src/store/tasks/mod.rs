//! Tasks and assignments.
