//! Signing in to the browser UI, and its event stream.
