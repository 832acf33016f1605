//! What only services need of the system: FIFOs and ports.
