//! Which user is at the other end of a loopback connection.
