//! Writes and checks `schemas/` and the generated pages of `man/`.
