//! Agents and messages.
