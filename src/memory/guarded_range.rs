//! One buffer of a call, with the means to write and verify its data wherever it lies.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use memmap2::MmapRaw;

use super::buffer::Buffer;
use super::painter::Painter;
use super::pool::{BufferPool, BufferRequest, node_id};
use super::sample_data::{Contents, Layout};
use crate::model::call::HostMemory;
use crate::model::location::{Location, MemoryKind};
use crate::model::units::Size;
use crate::sys::gpu::{CallStream, Lease};
use crate::sys::hardware::Hardware;
use crate::sys::host_pages::{self, TemporaryFile};
use crate::sys::topology;

/// Fields are dropped in order, so a registration ends before its pages do.
enum RegionMemory {
    Allocated(Buffer),
    Kept {
        _registration: Option<Lease>,
        pages: MmapRaw,
    },
    Fresh {
        pages: MmapRaw,
        node: u32,
    },
    /// The data is written to `pages`, and a call reads it from `view`.
    File {
        view: MmapRaw,
        pages: MmapRaw,
        file: TemporaryFile,
        is_private: bool,
    },
    /// What the runtime has handed out, while it has.
    Leased(Option<Lease>),
}

/// A device is given its `address` in an unsafe call, and works on it only while no method of it runs.
pub struct GuardedRange {
    pub location: Location,
    pub layout: Layout,
    memory: RegionMemory,
    /// For GPU memory.
    painter: Option<Painter>,
}

fn pageable(host: HostMemory, bytes: usize, node: u32, stream: &Arc<CallStream>) -> Result<RegionMemory> {
    let room = topology::memory_within_reach(0);
    ensure!(bytes as u64 <= room, "the host has {} free", Size(room).rounded());
    let pages = host_pages::anonymous(bytes, node)?;
    Ok(match host {
        HostMemory::Heap => RegionMemory::Kept { _registration: None, pages },
        HostMemory::Fresh => RegionMemory::Fresh { pages, node },
        HostMemory::Registered => {
            stream.select()?;
            // SAFETY: the pages are kept beside the lease, and dropped after it.
            let registration = unsafe { stream.register(pages.as_ptr() as usize, bytes) }?;
            RegionMemory::Kept { _registration: Some(registration), pages }
        }
        HostMemory::File | HostMemory::FilePrivate => {
            let file = TemporaryFile::new(bytes).context("cannot make a temporary file; TMPDIR says where")?;
            let (view, pages) = (file.map_read_only()?, file.map_writable()?);
            RegionMemory::File { view, pages, file, is_private: host == HostMemory::FilePrivate }
        }
    })
}

impl GuardedRange {
    /// `host` says where `H` memory comes from.
    pub fn new(
        location: Location,
        layout: Layout,
        host: HostMemory,
        stream: &Arc<CallStream>,
        hardware: &Hardware,
    ) -> Result<Self> {
        let memory = if location.kind == MemoryKind::Pageable {
            pageable(host, layout.bytes, node_id(location, hardware)?, stream)
                .with_context(|| format!("cannot allocate {} of {location}", Size(layout.bytes as u64).rounded()))?
        } else {
            // Nothing is kept for later, so that no case depends on what an earlier one has allocated.
            let request = BufferRequest { location, bytes: layout.bytes, offset: 0, is_on_fabric: false };
            RegionMemory::Allocated(BufferPool::default().acquire(&[request], hardware)?.remove(0))
        };
        let mut range = Self { memory, ..Self::without_memory(location, layout, hardware)? };
        if range.is_fresh() {
            range.layout.padding = 0;
        }
        Ok(range)
    }

    /// One that `adopt` gives its memory.
    pub fn without_memory(location: Location, layout: Layout, hardware: &Hardware) -> Result<Self> {
        let painter = location.kind.is_gpu().then(|| Painter::new(hardware.gpu(location.index)?));
        Ok(Self { location, layout, memory: RegionMemory::Leased(None), painter: painter.transpose()? })
    }

    /// # Safety
    /// The lease is of memory at this range's location, as long as its layout.
    pub unsafe fn adopt(&mut self, lease: Lease) {
        self.memory = RegionMemory::Leased(Some(lease));
    }

    pub fn take_lease(&mut self) -> Option<Lease> {
        if let RegionMemory::Leased(lease) = &mut self.memory { lease.take() } else { None }
    }

    fn is_fresh(&self) -> bool {
        matches!(self.memory, RegionMemory::Fresh { .. })
    }

    /// Where the data is written and verified.
    fn start(&self) -> Result<usize> {
        Ok(match &self.memory {
            RegionMemory::Allocated(buffer) => buffer.address(),
            RegionMemory::Kept { pages, .. } | RegionMemory::Fresh { pages, .. } | RegionMemory::File { pages, .. } => {
                pages.as_ptr() as usize
            }
            RegionMemory::Leased(lease) => lease.as_ref().context("a buffer has no memory")?.address(),
        })
    }

    /// Where a call finds the buffer. The data starts at the layout's offset.
    pub fn base(&self) -> Result<usize> {
        if let RegionMemory::File { view, .. } = &self.memory { Ok(view.as_ptr() as usize) } else { self.start() }
    }

    /// Gives fresh memory new pages, which hold zeroes and have not been touched.
    pub fn renew(&mut self) -> Result<()> {
        if let RegionMemory::Fresh { pages, node } = &mut self.memory {
            *pages = host_pages::anonymous(self.layout.bytes, *node)?;
        }
        Ok(())
    }

    /// `on_cpu` chooses the side for managed memory, which then moves there.
    fn painter(&mut self, on_cpu: bool) -> Option<&mut Painter> {
        self.painter.as_mut().filter(|_| !on_cpu || self.location.kind != MemoryKind::Managed)
    }

    /// A file is then mapped anew.
    pub fn paint(&mut self, contents: Contents, on_cpu: bool) -> Result<()> {
        let (layout, start) = (self.layout, self.start()?);
        match self.painter(on_cpu) {
            // SAFETY: the memory is this range's own, and as long as its layout.
            Some(painter) => unsafe { painter.paint(layout.picture(start, contents)) }?,
            // SAFETY: as above, and it is host or managed memory.
            None => layout.paint(unsafe { std::slice::from_raw_parts_mut(start as *mut u8, layout.bytes) }, contents),
        }
        if let RegionMemory::File { view, file, is_private, .. } = &mut self.memory {
            *view = if *is_private { file.map_private() } else { file.map_read_only() }?;
        }
        Ok(())
    }

    /// What is wrong, if any byte is.
    pub fn inspect(&mut self, contents: Contents, on_cpu: bool) -> Result<Option<String>> {
        let (layout, start) = (self.layout, self.start()?);
        let wrong = match self.painter(on_cpu) {
            // SAFETY: as in `paint`.
            Some(painter) => unsafe { painter.inspect(layout.picture(start, contents)) }?,
            // SAFETY: as in `paint`.
            None => layout.inspect(unsafe { std::slice::from_raw_parts(start as *const u8, layout.bytes) }, contents),
        };
        Ok(wrong.map(|wrong| layout.explain(wrong, contents)))
    }
}
