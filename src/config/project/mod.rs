//! The project file, `coyard.toml`.
