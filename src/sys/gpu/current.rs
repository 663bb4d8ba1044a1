//! The current device, which belongs to the thread.

use std::cell::Cell;

use anyhow::Result;

use super::Runtime;

thread_local! {
    static CURRENT: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Asks the runtime only if the thread has another device, or none that is known.
pub fn select(runtime: &'static dyn Runtime, device: u32) -> Result<&'static dyn Runtime> {
    if CURRENT.take() != Some(device) {
        runtime.select(device)?;
    }
    CURRENT.set(Some(device));
    Ok(runtime)
}

/// For a wait, since its stream knows the device. CUDA still wants the thread to have one.
pub fn select_any(runtime: &'static dyn Runtime, device: u32) -> Result<&'static dyn Runtime> {
    select(runtime, CURRENT.get().unwrap_or(device))
}

/// Before a call of another library, which may choose a device behind our back.
pub fn forget() {
    CURRENT.set(None);
}
