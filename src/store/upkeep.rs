//! Checking and copying the database.
