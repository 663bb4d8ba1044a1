//! The part of `infiniband/verbs.h` that is in use. A test holds every field and constant against the real header.

use std::ffi::{c_char, c_int, c_void};

use bytemuck::Zeroable;

use crate::sys::gpu::library::function_table;

/// Declares the structs and constants, and for the test what C must say of them. A field whose name starts with `_`
/// stands for any that are not used; one with a string after it lies in a union; `+ more` marks a struct that only the
/// library allocates, and whose end is left out.
macro_rules! header {
    (
        $(const $constant:ident: $kind:ty = $value:expr;)*
        $(struct $name:ident = $c_name:literal { $($field:ident $($path:literal)?: $type:ty,)* } $(+ $rest:ident)?;)*
    ) => {
        $(pub const $constant: $kind = $value;)*
        $(#[repr(C)] #[derive(Clone, Copy, Zeroable)] pub struct $name { $(pub $field: $type,)* })*

        #[cfg(test)]
        fn claims() -> Vec<String> {
            let mut claims = vec![$(format!("IBV_{} == {}", stringify!($constant), $constant)),*];
            $(
                let relation = if stringify!($($rest)?).is_empty() { "==" } else { ">=" };
                claims.push(format!("sizeof({}) {relation} {}", $c_name, size_of::<$name>()));
                $(if !stringify!($field).starts_with('_') {
                    let (field, at) = ([$($path,)? stringify!($field)][0], std::mem::offset_of!($name, $field));
                    claims.push(format!("offsetof({}, {field}) == {at}", $c_name));
                    claims.push(format!("sizeof((({} *)0)->{field}) == {}", $c_name, size_of::<$type>()));
                })*
            )*
            claims
        }
    };
}

type PollCq = Option<unsafe extern "C" fn(*mut c_void, c_int, *mut Completion) -> c_int>;
type PostSend = Option<unsafe extern "C" fn(*mut Qp, *mut SendRequest, *mut *mut SendRequest) -> c_int>;

header! {
    const PORT_ACTIVE: u32 = 4;
    const LINK_LAYER_ETHERNET: u8 = 2;
    const QPF_GRH_REQUIRED: u8 = 1;
    const ACCESS_LOCAL_WRITE: u32 = 1;
    const ACCESS_REMOTE_WRITE: u32 = 2;
    const ACCESS_REMOTE_READ: u32 = 4;
    const ACCESS_RELAXED_ORDERING: u32 = 1 << 20;
    const QPT_RC: u32 = 2;
    const QPS_INIT: u32 = 1;
    const QPS_RTR: u32 = 2;
    const QPS_RTS: u32 = 3;
    const QP_STATE: c_int = 1;
    const QP_ACCESS_FLAGS: c_int = 1 << 3;
    const QP_PKEY_INDEX: c_int = 1 << 4;
    const QP_PORT: c_int = 1 << 5;
    const QP_AV: c_int = 1 << 7;
    const QP_PATH_MTU: c_int = 1 << 8;
    const QP_TIMEOUT: c_int = 1 << 9;
    const QP_RETRY_CNT: c_int = 1 << 10;
    const QP_RNR_RETRY: c_int = 1 << 11;
    const QP_RQ_PSN: c_int = 1 << 12;
    const QP_MAX_QP_RD_ATOMIC: c_int = 1 << 13;
    const QP_MIN_RNR_TIMER: c_int = 1 << 15;
    const QP_SQ_PSN: c_int = 1 << 16;
    const QP_MAX_DEST_RD_ATOMIC: c_int = 1 << 17;
    const QP_DEST_QPN: c_int = 1 << 20;
    const WR_RDMA_WRITE: u32 = 0;
    const WR_RDMA_READ: u32 = 4;
    const SEND_SIGNALED: u32 = 2;
    const WC_SUCCESS: u32 = 0;

    // Posting and polling are inline in the header, and go through this table.
    struct DeviceContext = "ibv_context" {
        _before: [usize; 12], poll_cq "ops.poll_cq": PollCq, _between: [usize; 13], post_send "ops.post_send": PostSend,
    } + more;
    struct DeviceFacts = "ibv_device_attr" {
        _before: [u64; 18], max_qp_rd_atom: c_int, _between: [c_int; 2], max_qp_init_rd_atom: c_int, _after: [u64; 9],
    };
    struct PortFacts = "ibv_port_attr" {
        state: u32, max_mtu: u32, active_mtu: u32, gid_tbl_len: c_int, port_cap_flags: u32, max_msg_sz: u32,
        _counters: [u16; 5], lid: u16, _between: [u8; 10], link_layer: u8, flags: u8, _after: [u8; 4],
    };
    struct Mr = "ibv_mr" { _before: [usize; 4], handle: u32, lkey: u32, rkey: u32, };
    struct Qp = "ibv_qp" { _before: [usize; 6], handle: u32, qp_num: u32, } + more;
    struct Capacity = "ibv_qp_cap" { max_send_wr: u32, max_recv_wr: u32, max_send_sge: u32, max_recv_sge: u32, _inline: u32, };
    struct QpRequest = "ibv_qp_init_attr" {
        _context: usize, send_cq: *mut c_void, recv_cq: *mut c_void, _srq: usize, cap: Capacity, qp_type: u32, sq_sig_all: c_int,
    };
    struct GlobalRoute = "ibv_global_route" {
        _alignment: [u64; 0], dgid: [u8; 16], flow_label: u32, sgid_index: u8, hop_limit: u8, traffic_class: u8,
    };
    struct Path = "ibv_ah_attr" { grh: GlobalRoute, dlid: u16, sl: u8, _between: [u8; 2], is_global: u8, port_num: u8, };
    struct QpSettings = "ibv_qp_attr" {
        qp_state: u32, _current: u32, path_mtu: u32, _migration: [u32; 2], rq_psn: u32, sq_psn: u32, dest_qp_num: u32,
        qp_access_flags: u32, cap: Capacity, ah_attr: Path, alt_ah_attr: Path, pkey_index: u16, _between: [u8; 4],
        max_rd_atomic: u8, max_dest_rd_atomic: u8, min_rnr_timer: u8, port_num: u8, timeout: u8, retry_cnt: u8,
        rnr_retry: u8, _after: [u8; 11],
    };
    struct Segment = "ibv_sge" { addr: u64, length: u32, lkey: u32, };
    struct SendRequest = "ibv_send_wr" {
        wr_id: u64, next: *mut SendRequest, sg_list: *mut Segment, num_sge: c_int, opcode: u32, send_flags: u32,
        _immediate: u32, remote_addr "wr.rdma.remote_addr": u64, rkey "wr.rdma.rkey": u32, _after: [u64; 9],
    };
    struct Completion = "ibv_wc" { wr_id: u64, status: u32, opcode: u32, vendor_err: u32, _after: [u32; 7], };
}

function_table!(Verbs {
    fn ibv_get_device_list(*mut c_int) -> *mut *mut c_void;
    fn ibv_free_device_list(*mut *mut c_void) -> ();
    fn ibv_get_device_name(*mut c_void) -> *const c_char;
    fn ibv_open_device(*mut c_void) -> *mut DeviceContext;
    fn ibv_query_device(*mut DeviceContext, *mut DeviceFacts) -> c_int;
    fn ibv_query_port(*mut DeviceContext, u8, *mut PortFacts) -> c_int;
    fn ibv_query_gid(*mut DeviceContext, u8, c_int, *mut u128) -> c_int;
    fn ibv_alloc_pd(*mut DeviceContext) -> *mut c_void;
    fn ibv_reg_mr_iova2(*mut c_void, usize, usize, u64, u32) -> *mut Mr;
    fn ibv_dereg_mr(*mut Mr) -> c_int;
    fn ibv_create_cq(*mut DeviceContext, c_int, *mut c_void, *mut c_void, c_int) -> *mut c_void;
    fn ibv_destroy_cq(*mut c_void) -> c_int;
    fn ibv_create_qp(*mut c_void, *mut QpRequest) -> *mut Qp;
    fn ibv_modify_qp(*mut Qp, *mut QpSettings, c_int) -> c_int;
    fn ibv_destroy_qp(*mut Qp) -> c_int;
    fn ibv_wc_status_str(u32) -> *const c_char;
});

// Since rdma-core 34.
function_table!(DmabufVerbs { fn ibv_reg_dmabuf_mr(*mut c_void, u64, usize, u64, c_int, u32) -> *mut Mr; });

#[cfg(test)]
mod tests {
    use std::process::Command;

    fn header_agrees(claims: &[String]) -> Result<(), String> {
        let source = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
        let assertions: String = claims.iter().map(|claim| format!("static_assert({claim});\n")).collect();
        std::fs::write(&source, format!("#include <cstddef>\n#include <infiniband/verbs.h>\n{assertions}")).unwrap();
        let output = Command::new("g++").args(["-std=c++17", "-fsyntax-only"]).arg(source.path()).output().unwrap();
        output.status.success().then_some(()).ok_or(String::from_utf8_lossy(&output.stderr).into_owned())
    }

    #[test]
    #[ignore = "needs the verbs headers"]
    fn layouts_and_constants_are_those_of_the_real_header() {
        header_agrees(&super::claims()).unwrap_or_else(|errors| panic!("{errors}"));
        assert!(header_agrees(&["sizeof(ibv_sge) == 1".to_owned()]).is_err());
    }
}
