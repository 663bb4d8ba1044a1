//! The plain values that both runtimes take.

use serde::{Deserialize, Serialize};

/// A stream, an event, a module or a function of the runtime. Those of executors live as long as the worker. The default
/// value is the runtime's default stream.
#[repr(transparent)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Handle(pub(super) usize);

impl Handle {
    pub(super) fn pointer<T>(self) -> *mut T {
        self.0 as *mut T
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Copy {
    pub to: usize,
    pub from: usize,
    pub bytes: usize,
}

/// Rows that start `pitch` bytes apart.
#[derive(Debug, Clone, Copy)]
pub struct Pitched {
    pub address: usize,
    pub pitch: usize,
}

/// `hipExtent`. The width is in bytes.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Volume {
    pub width: usize,
    pub height: usize,
    pub depth: usize,
}

/// `hipIpcMemHandle_t`, `CUipcMemHandle`
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct IpcHandle(pub(super) [u64; 8]);
