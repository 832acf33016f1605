//! Tasks, assignments and their integration.
