//! Real RDMA on soft-RoCE, and real NUMA nodes, in an emulated host.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, list, project};

const SCRIPT: &str = r#"
export TB_MASTER_ADDR=127.0.0.1 HOME=/tmp
flags='--size 256K --option num_iterations=3 --option num_warmups=1 --timeout 5m'
ranks() {
  out=$1
  shift
  TB_NUM_RANKS=2 TB_RANK=1 tb-suite run "$@" $flags --out "$out" >>log 2>&1 &
  TB_NUM_RANKS=2 tb-suite run "$@" $flags --out "$out" >>log 2>&1
  wait
}
ranks rdma rdma.toml
ranks shipped scenarios/cluster --set link_floor=none --set sibling_gap=none

# Stops at the second attempt, while the worker holds the buffers of the first.
mkfifo keys
tb-suite run numa.cfg $flags --out numa --interactive <keys >numa.log 2>&1 &
exec 3>keys
echo >&3
until grep -q 'measure numa/across' numa.log || ! kill -0 $!; do sleep 1; done
cat "/proc/$(sed -n 's/.*across in process //p' numa.log)/numa_maps" >numa_maps
exec 3>&-
wait
"#;

const RDMA: &str = "
[[test]]
name = 'write'
transfers = '1 1 (R0C0->R0I0.0->R1C1)'

[[test]]
name = 'read'
transfers = '1 1 (R0C1->R1I1.1->R1C0)'

[[test]]
name = 'both ways in chunks'
transfers = '-3 (R0H0->R0I0.0->R1C0 3 100004) (R1C1->R0I0.0->R0C0 2 200K) (C0->I1.1->C1 1 4)'
options = { nic_chunk_bytes = 1000, num_subiterations = 2, byte_offset = 12, always_validate = true, ib_gid_index = 1, nic_service_level = 1, nic_traffic_class = 96, nic_relax_order = false }

[[test]]
name = 'no route'
transfers = '1 1 (R0C0->R0I0.1->R1C0)'
";

fn run_in_guest(sandbox: &Sandbox) {
    let [scenarios, guest] = ["scenarios", "tests/cluster/guest"].map(|path| project(path).display().to_string());
    sandbox.shell(&format!("cp -r '{scenarios}' . && '{guest}' \"$(command -v tb-suite)\" .")).exits(0);
}

#[test]
#[ignore = "needs QEMU and a kernel with soft-RoCE"]
fn soft_roce_carries_writes_and_reads_and_pages_lie_on_their_nodes() {
    let sandbox = Sandbox::new();
    sandbox.write("test.sh", SCRIPT).write("rdma.toml", RDMA);
    sandbox.write("numa.cfg", "## held\n-2 (H0 C1 N 1 8M) (H1 C0 N 1 24M)\n## across\n1 1 (C*->C*->C*)");
    run_in_guest(&sandbox);
    let log = sandbox.read("log");

    // The guest's two NICs lie on interfaces that are not connected.
    sandbox
        .run("judge rdma/results.json")
        .exits(3)
        .says("between R0I0 (rxe0) and R1I1 (rxe1): transport retry counter");
    assert_eq!(sandbox.exceptions(), ["error rdma/no route"], "{log}");
    assert_eq!(sandbox.case("rdma/read")["attempts"][0]["notes"], json!(["NICs used GID 1"]));
    let chunked = sandbox.case("rdma/both ways in chunks");
    assert_eq!(
        list(&chunked["transfers"]).iter().filter(|transfer| transfer["gb_per_s"].as_f64() > Some(0.0)).count(),
        4
    );
    sandbox.run("judge shipped/results.json").exits(0).says("4 pass");

    sandbox.run("judge numa/results.json").exits(0).says("PASSED: 2 pass");
    let ids: Vec<Value> =
        list(&sandbox.results()["machine"]["numa_nodes"]).iter().map(|node| node["id"].clone()).collect();
    assert_eq!(ids, [0, 1]);
    // The kernel's own account, in pages of 4 KiB. Each buffer was read from the other node, and must not have followed.
    let maps = sandbox.read("numa_maps");
    for (policy, pages) in [(" bind:0 ", " N0=2049 "), (" bind:1 ", " N1=6145 ")] {
        assert!(maps.lines().any(|line| line.contains(policy) && line.contains(pages)), "{maps}");
    }
}

/// Each rank has a host name and a NIC of its own. Each NIC has a cable to a port of one bridge.
const FABRIC: &str = r#"
export TB_MASTER_ADDR=127.0.0.1 TB_NUM_RANKS=3 HOME=/tmp
# That of BusyBox cannot name the ends of a veth.
ip=/usr/sbin/ip
# All addresses lie in one kernel, which must still take them over the bridge.
for setting in accept_local=1 arp_ignore=1; do echo ${setting#*=} >/proc/sys/net/ipv4/conf/all/${setting%=*}; done
$ip link add switch up type bridge
for rank in 0 1 2; do
  $ip link add nic$rank type veth peer name port$rank
  $ip link set port$rank master switch up
  $ip address add 198.51.100.$((rank + 1))/24 dev nic$rank
  $ip link set nic$rank up
  rdma link add roce$rank type rxe netdev nic$rank
done
ranks() {
  for rank in 0 1 2; do
    TB_RANK=$rank TB_NIC_FILTER=roce$rank unshare -u sh -c 'hostname "$0"; exec "$@"' host$rank \
      tb-suite run scenarios/cluster --size 16K --option num_iterations=3 --option num_warmups=0 --retries 0 \
      --set link_floor=0.00008 --set sibling_gap=none --timeout 5m --out $1 >>log 2>&1 &
  done
  wait
}
cable() {
  for end in nic1 port1; do /usr/sbin/tc qdisc replace dev $end root tbf "$@" >>log 2>&1; done
}
cable rate 320kbit burst 2k limit 1m
ranks throttled
# No packet fits this queue, but the port stays up.
cable rate 320kbit burst 2k limit 1
ranks cut
"#;

#[test]
#[ignore = "needs QEMU and a kernel with soft-RoCE"]
fn a_cable_that_is_throttled_or_cut_is_named_and_the_others_are_measured() {
    let sandbox = Sandbox::new();
    run_in_guest(sandbox.write("test.sh", FABRIC));
    for (out, code, symptom) in [("throttled", 1, "slow"), ("cut", 3, "errors")] {
        let outcome = sandbox.run(&format!("judge {out}/results.json"));
        let cause = format!("CAUSE  roce1 of host1 (R1I0): {symptom} in both cases");
        assert_eq!(outcome.stdout.matches("CAUSE").count(), 1, "{}", sandbox.read("log"));
        outcome.exits(code).says(&cause).says("drain: host1\n");
        for test in ["write", "read"] {
            let between_others = &sandbox.case(&format!("cluster/nics/{test}[rail=0]"))["transfers"][2];
            assert!(between_others["exe"] == "R2I0.0" && between_others["gb_per_s"].as_f64() > Some(0.0));
        }
    }
}
