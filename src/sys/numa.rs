//! Placing pages on a NUMA node, and asking the kernel where they really are.

use std::io;

use anyhow::{Context, Result, bail};

const MOST_NODES: usize = 1024;
/// `MPOL_F_NODE | MPOL_F_ADDR`
const NODE_AT_ADDRESS: usize = 3;
/// Enough to notice any misplaced stretch, and few enough to cost little.
const PAGES_CHECKED: usize = 4096;
const CONTAINER_HINT: &str = "in a container, allow NUMA calls with `--cap-add SYS_NICE`";

fn mask_of(node: Option<u32>) -> [u64; MOST_NODES / 64] {
    let mut mask = [0; MOST_NODES / 64];
    if let Some(node) = node.map(|node| node as usize % MOST_NODES) {
        mask[node / 64] = 1 << (node % 64);
    }
    mask
}

fn set_policy(node: Option<u32>) -> io::Result<()> {
    let mask = mask_of(node);
    let mode = if node.is_some() { libc::MPOL_BIND } else { libc::MPOL_DEFAULT };
    // SAFETY: the kernel reads one bit fewer than it is told, which is the whole of `mask`.
    let status = unsafe { libc::syscall(libc::SYS_set_mempolicy, mode, mask.as_ptr(), MOST_NODES + 1) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Runs `allocate` with this thread's new pages bound to `node`. A refusal shows when the placement is checked.
pub fn bound_to<T>(node: u32, allocate: impl FnOnce() -> T) -> T {
    let is_bound = set_policy(Some(node)).is_ok();
    let allocation = allocate();
    if is_bound {
        set_policy(None).ok();
    }
    allocation
}

/// Binds the range itself, or the kernel's automatic balancing would move its pages to the node that reads them.
pub fn keep_on(node: u32, address: usize, bytes: usize) {
    let mask = mask_of(Some(node));
    // SAFETY: a policy changes no contents, and the kernel reads exactly `mask`.
    unsafe { libc::syscall(libc::SYS_mbind, address, bytes, libc::MPOL_BIND, mask.as_ptr(), MOST_NODES + 1, 0) };
}

/// `move_pages` would answer for many pages at once, but Docker's default seccomp profile refuses it even with
/// `SYS_NICE`. That capability allows this call, and the two that bind pages.
fn node_of_page(address: usize) -> io::Result<u32> {
    let (mut node, no_mask) = (0u32, std::ptr::null_mut::<u64>());
    // SAFETY: the kernel only looks the address up, and writes one integer to `node`.
    let status =
        unsafe { libc::syscall(libc::SYS_get_mempolicy, &mut node, no_mask, 0usize, address, NODE_AT_ADDRESS) };
    if status == 0 { Ok(node) } else { Err(io::Error::last_os_error()) }
}

pub fn check_placement(address: usize, bytes: usize, node: u32) -> Result<()> {
    let page = rustix::param::page_size();
    let step = (bytes / PAGES_CHECKED).next_multiple_of(page).max(page);
    let nodes = (address..address + bytes).step_by(step).map(node_of_page).collect::<io::Result<Vec<u32>>>();
    let nodes = nodes.with_context(|| format!("cannot check where its pages are ({CONTAINER_HINT})"))?;
    match nodes.iter().filter(|found| **found != node).count() {
        0 => Ok(()),
        astray => bail!("{astray} of {} pages checked are not on NUMA node {node}", nodes.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::mapping::Mapping;

    /// From here on this thread alone is refused the call, as a container's seccomp profile would refuse it.
    fn refuse(call: libc::c_long) {
        let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
        let mut steps = [
            step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
            step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, call as u32),
            step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
            step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
        ];
        let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        rustix::thread::set_no_new_privs(true).unwrap();
        // SAFETY: the kernel copies the filter, which outlives the call.
        assert_eq!(unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &filter) }, 0);
    }

    /// What is said of pages that should be on a node which no host has.
    fn complaint(refused: Option<libc::c_long>) -> String {
        let check = move || {
            refused.into_iter().for_each(refuse);
            let mapping = Mapping::new(1 << 20).unwrap();
            check_placement(mapping.extent().0, 1 << 20, 999).unwrap_err().to_string()
        };
        std::thread::spawn(check).join().unwrap()
    }

    #[test]
    fn pages_on_another_node_are_noticed() {
        let error = complaint(None);
        assert!(error.contains("256 of 256 pages") || error.contains("cannot check"), "{error}");
    }

    #[test]
    fn a_container_needs_only_the_capability_that_the_message_names() {
        assert_eq!(complaint(Some(libc::SYS_move_pages)), complaint(None));
        let error = complaint(Some(libc::SYS_get_mempolicy));
        assert!(error.contains("cannot check") && error.contains("--cap-add SYS_NICE"), "{error}");
    }
}
