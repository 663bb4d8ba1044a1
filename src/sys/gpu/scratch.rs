//! Short arrays that kernels and the CPU both use. They stay allocated for as long as the worker lives.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, ensure};
use bytemuck::Pod;

use super::Stream;
use crate::model::location::MemoryKind;

#[derive(Clone, Copy)]
enum HostAccess {
    /// By copies on this stream, which follow the kernels that were queued there.
    Copies(Stream),
    /// With no call, and so with no wait for any kernel.
    InPlace(&'static [AtomicU32]),
}

#[derive(Clone, Copy)]
pub struct Scratch<T> {
    address: usize,
    length: usize,
    access: HostAccess,
    values: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    /// # Safety
    /// `address` is that of an allocation of this kind, which has room for so many values and is never freed.
    pub(super) unsafe fn new(address: usize, length: usize, kind: MemoryKind, stream: Stream) -> Self {
        let access = if kind.is_host() {
            let words = length * size_of::<T>() / 4;
            // SAFETY: the caller vouches for the memory, and the CPU only ever accesses it atomically.
            HostAccess::InPlace(unsafe { std::slice::from_raw_parts(address as *const AtomicU32, words) })
        } else {
            HostAccess::Copies(stream)
        };
        Self { address, length, access, values: PhantomData }
    }

    pub fn address_of(&self, index: usize) -> u64 {
        (self.address + index * size_of::<T>()) as u64
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn read(&self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.length];
        match self.access {
            // SAFETY: the caller of `new` vouched for the memory.
            HostAccess::Copies(stream) => unsafe { stream.download(self.address, &mut values) }?,
            HostAccess::InPlace(words) => {
                for (to, from) in bytemuck::cast_slice_mut(&mut values).iter_mut().zip(words) {
                    *to = from.load(Ordering::SeqCst);
                }
            }
        }
        Ok(values)
    }

    pub fn write(&self, values: &[T]) -> Result<()> {
        ensure!(values.len() == self.length, "scratch memory cannot change its length");
        match self.access {
            // SAFETY: as in `read`.
            HostAccess::Copies(stream) => unsafe { stream.upload(self.address, values) }?,
            HostAccess::InPlace(words) => {
                for (to, from) in words.iter().zip(bytemuck::cast_slice(values)) {
                    to.store(*from, Ordering::SeqCst);
                }
            }
        }
        Ok(())
    }
}
