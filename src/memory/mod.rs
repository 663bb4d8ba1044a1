//! Acquires, places, fills, poisons and verifies buffers.

mod block;
mod buffer;
mod contents;
mod device;
mod host;
mod pattern;
mod pool;

pub use block::ClaimedWords;
pub use buffer::Buffer;
pub use contents::WordComparison;
pub use host::checksum;
pub use pattern::Pattern;
pub use pool::{BufferPool, BufferRequest};
