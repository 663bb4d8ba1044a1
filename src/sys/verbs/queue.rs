//! Reliable queue pairs, and the queue in which their requests complete.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use bytemuck::Zeroable;

use super::abi::*;
use super::{Adapter, Address, Owned, Port, Region, Window, done, made};

/// A lost packet is sent again after 4.096 µs times two to this power, which is 1.1 s, and that up to `RETRIES` times.
const RESEND_AFTER: u8 = 18;
/// Some NICs take 7 to mean for ever.
const RETRIES: u8 = 6;
/// 0.64 ms, though writes and reads never find the receiver unready.
const RECEIVER_DELAY: u8 = 12;

type OnCompletion<'a> = &'a mut dyn FnMut(usize, Result<()>) -> Result<()>;

#[derive(Debug, Clone, Copy)]
pub struct Traffic {
    pub service_level: u8,
    pub class: u8,
}

pub struct CompletionQueue {
    adapter: &'static Adapter,
    cq: Owned<c_void>,
}

pub struct QueuePair {
    port: Port,
    qp: Owned<Qp>,
    /// After `qp`, so that it is destroyed after it.
    _completions: Arc<CompletionQueue>,
}

/// Moves bytes between a region of this rank and the same place in a window of another.
pub struct Request<'a> {
    pub own: &'a Region,
    pub other: Window,
    pub writes: bool,
    /// Comes back with the completion.
    pub id: usize,
}

impl CompletionQueue {
    pub fn new(adapter: &'static Adapter, entries: usize) -> Result<Arc<Self>> {
        // SAFETY: the context is open, and no channel is asked for.
        let cq =
            unsafe { (adapter.verbs.ibv_create_cq)(adapter.context, entries.try_into()?, null_mut(), null_mut(), 0) };
        let cq = Owned { pointer: made("ibv_create_cq", cq)?, destroy: adapter.verbs.ibv_destroy_cq };
        Ok(Arc::new(Self { adapter, cq }))
    }

    /// Each call of the result fetches up to `batch` completions, and hands `visit` the id and the outcome of each.
    pub fn poller(&self, batch: usize) -> impl FnMut(OnCompletion<'_>) -> Result<usize> {
        let mut completions = vec![Completion::zeroed(); batch];
        move |visit| {
            // SAFETY: the context is open, the queue is its own, and there is room for that many.
            let count = unsafe {
                (*self.adapter.context)
                    .poll_cq
                    .map(|poll| poll(self.cq.pointer, batch as c_int, completions.as_mut_ptr()))
            };
            let count = count.and_then(|count| usize::try_from(count).ok()).context("ibv_poll_cq failed")?;
            completions[..count]
                .iter()
                .try_for_each(|completion| visit(completion.wr_id as usize, self.outcome(completion)))?;
            Ok(count)
        }
    }

    fn outcome(&self, Completion { status, vendor_err, .. }: &Completion) -> Result<()> {
        if *status == WC_SUCCESS {
            return Ok(());
        }
        // SAFETY: there is a static string for every status, known or not.
        let meaning = unsafe { CStr::from_ptr((self.adapter.verbs.ibv_wc_status_str)(*status)) };
        Err(anyhow!("{} (status {status}, vendor error {vendor_err:#x})", meaning.to_string_lossy()))
    }
}

impl QueuePair {
    /// With room for `depth` requests under way.
    pub fn new(port: Port, completions: &Arc<CompletionQueue>, depth: usize) -> Result<Self> {
        let cap = Capacity {
            max_send_wr: depth as u32,
            max_recv_wr: 1,
            max_send_sge: 1,
            max_recv_sge: 1,
            ..Zeroable::zeroed()
        };
        let (cq, Adapter { verbs, domain, .. }) = (completions.cq.pointer, port.adapter);
        let mut request = QpRequest { send_cq: cq, recv_cq: cq, cap, qp_type: QPT_RC, ..Zeroable::zeroed() };
        // SAFETY: the domain is never freed, and the new value keeps the completion queue.
        let pointer = made("ibv_create_qp", unsafe { (verbs.ibv_create_qp)(*domain, &mut request) })?;
        Ok(Self { port, qp: Owned { pointer, destroy: verbs.ibv_destroy_qp }, _completions: completions.clone() })
    }

    pub fn number(&self) -> u32 {
        // SAFETY: it lives until this value is dropped.
        unsafe { (*self.qp.pointer).qp_num }
    }

    pub fn connect(&self, other: &Address, number: u32, traffic: Traffic) -> Result<()> {
        let Port { adapter, address: own, number: port_num, gid_index } = self.port;
        ensure!(own.is_ethernet == other.is_ethernet, "one is on Ethernet, and the other on InfiniBand");
        let (dgid, sgid_index) = (other.gid.octets(), gid_index.unwrap_or(0));
        let grh =
            GlobalRoute { dgid, sgid_index, hop_limit: u8::MAX, traffic_class: traffic.class, ..Zeroable::zeroed() };
        let is_global = gid_index.is_some().into();
        let reads = own.most_reads.min(other.most_reads);
        let mut settings = QpSettings {
            port_num,
            qp_access_flags: ACCESS_LOCAL_WRITE | ACCESS_REMOTE_WRITE | ACCESS_REMOTE_READ,
            ah_attr: Path {
                grh,
                dlid: other.lid,
                sl: traffic.service_level,
                is_global,
                port_num,
                ..Zeroable::zeroed()
            },
            path_mtu: own.mtu.min(other.mtu),
            dest_qp_num: number,
            max_dest_rd_atomic: reads,
            max_rd_atomic: reads,
            min_rnr_timer: RECEIVER_DELAY,
            timeout: RESEND_AFTER,
            retry_cnt: RETRIES,
            rnr_retry: RETRIES,
            ..Zeroable::zeroed()
        };
        let steps = [
            (QPS_INIT, QP_PKEY_INDEX | QP_PORT | QP_ACCESS_FLAGS),
            (QPS_RTR, QP_AV | QP_PATH_MTU | QP_DEST_QPN | QP_RQ_PSN | QP_MAX_DEST_RD_ATOMIC | QP_MIN_RNR_TIMER),
            (QPS_RTS, QP_TIMEOUT | QP_RETRY_CNT | QP_RNR_RETRY | QP_SQ_PSN | QP_MAX_QP_RD_ATOMIC),
        ];
        steps.into_iter().try_for_each(|(state, fields)| {
            settings.qp_state = state;
            // SAFETY: the queue pair lives, and the settings are as large as the header's.
            let status = unsafe { (adapter.verbs.ibv_modify_qp)(self.qp.pointer, &mut settings, QP_STATE | fields) };
            done("ibv_modify_qp", status)
        })
    }

    /// Posts a request for each of `chunks`, which count bytes from the region's start. Only the last completes visibly.
    pub fn post(&self, request: &Request<'_>, chunks: impl Iterator<Item = Range<usize>>) -> Result<()> {
        let (Request { own, other, writes, id }, mut chunks) = (request, chunks.peekable());
        while let Some(chunk) = chunks.next() {
            let mut segment = Segment {
                addr: own.window.address + chunk.start as u64,
                length: chunk.len() as u32,
                lkey: own.local_key,
            };
            let mut work = SendRequest {
                wr_id: *id as u64,
                sg_list: &mut segment,
                num_sge: 1,
                opcode: if *writes { WR_RDMA_WRITE } else { WR_RDMA_READ },
                send_flags: if chunks.peek().is_none() { SEND_SIGNALED } else { 0 },
                remote_addr: other.address + chunk.start as u64,
                rkey: other.key,
                ..Zeroable::zeroed()
            };
            // SAFETY: the request is copied before the call returns, and the NIC touches only registered memory.
            let status = unsafe {
                (*self.port.adapter.context).post_send.map(|post| post(self.qp.pointer, &mut work, &mut null_mut()))
            };
            done("ibv_post_send", status.unwrap_or(libc::ENOSYS))?;
        }
        Ok(())
    }
}
