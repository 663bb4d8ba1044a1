//! Acquires, places, fills, poisons and verifies buffers.

mod buffer;
mod device;
mod host;
mod pattern;
mod pool;

pub use buffer::{Buffer, Comparison};
pub use host::checksum;
pub use pattern::Pattern;
pub use pool::{BufferPool, BufferRequest};
