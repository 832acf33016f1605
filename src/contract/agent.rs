//! Agents and their messages.
