//! Acquires, places, fills, poisons and verifies buffers.

mod block;
mod buffer;
mod contents;
mod device;
mod guarded_range;
mod host;
mod painter;
mod pattern;
mod pool;
mod sample_data;

pub use block::ClaimedWords;
pub use buffer::Buffer;
pub use contents::WordComparison;
pub use device::{checksums, grid};
pub use guarded_range::GuardedRange;
pub use host::checksum;
pub use pattern::Pattern;
pub use pool::{BufferPool, BufferRequest, node_id};
pub use sample_data::{Contents, Layout};
