//! Is a transfer slower than its reference?

pub mod stored;
