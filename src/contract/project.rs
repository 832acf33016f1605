//! Actions, and what the project file declares.
