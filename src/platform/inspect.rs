//! What `doctor` asks of the system.
