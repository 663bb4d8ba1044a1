//! GPU memory on another rank, through the stand-in libraries' fabric.

use super::Job;
use crate::gpu::{calls, hip, standin};
use crate::sandbox::{Outcome, list};

const LINES: &str = "## copies
4 1 (R0G0->R0G0->R1G1) (R1G0->R0G1->R0G1) (R0G1->R1D0->R1G0) (R1G0R0G0->R1G1->R0G1R1G1)
## read
1 2 (R1G1->R0G0->N)
## pingpong
1 1 (N->R0G0->R1G1)+20(N->R1G0->R0G0)
";

fn run_patiently(job: &Job, lines: &str, variables_of_second: &str) -> Outcome {
    job.run_lines(lines, variables_of_second, "--option pnp_spin_limit=100000000000")
}

#[test]
#[ignore = "needs the HIP and CUDA headers"]
fn copies_and_pingpongs_cross_the_ranks_of_a_pod() {
    let [amd, nvidia] = [hip(), standin("cuda")].map(|sandbox| Job::within(sandbox, 2));
    for job in [&amd, &nvidia] {
        run_patiently(job, LINES, "").exits(2).says("R0G0 cannot reach R1G1: their ranks are not in one pod");
    }
    for (file, text) in [("ppod_id", "rack"), ("vpod_id", "3"), ("accel_state", "active")] {
        amd.write(&format!("sys/bus/pci/devices/0000:15:00.0/ualink/{file}"), text);
    }
    nvidia.set("STANDIN_CLUSTER", "5");
    run_patiently(&nvidia, LINES, "STANDIN_CLUSTER=6").exits(2).says("not in one pod");
    for (job, pod) in [(&amd, "rack/3"), (&nvidia, "00000000000000000000000000000005/9")] {
        run_patiently(job, LINES, "").exits(0).says("PASSED: 3 pass; 3 unchecked\n");
        assert!(list(&job.results()["machine"]["hosts"]).iter().all(|host| host["pod"] == pod));
        assert!(job.case("s/pingpong")["transfers"][0]["latency_us"].as_f64() > Some(0.0));
        assert!(calls(job, "import from the fabric") == 8 && calls(job, "release from the fabric") >= 8);
    }
}

#[test]
#[ignore = "needs the HIP headers"]
fn a_pod_shares_only_what_another_rank_touches_and_verifies_it_at_home() {
    let job = Job::within(hip(), 2);
    job.set("TB_FORCE_SINGLE_POD", "1");
    run_patiently(&job, "1 1 (R0G0->R0G0->R1G0R1U0R1F1)", "").exits(0).says("uncached memory took its place");
    assert_eq!([calls(&job, "hipMemCreate Pinned"), calls(&job, "hipMemCreate Uncached")], [1, 2]);
    run_patiently(&job, "1 1 (R0G0->R0G0->R1M0)", "").exits(2).says("cannot reach managed memory");
    run_patiently(&job, "1 1 (R1G0->R1D0->R0G0)", "STANDIN_FAULT=corrupt")
        .exits(1)
        .says("on rank 0 (")
        .says("destination R0G0");
    run_patiently(&job, "1 1 (R0G0->R0G0->R1G0)", "STANDIN_FAULT='full fabric'")
        .exits(3)
        .says("hipMemCreate failed: out of memory (2)");
    // One rank's runtime cannot hold a gate, so both must go on without.
    run_patiently(&job, "2 1 (R0G0->R0D0->R1G0) (R1G0->R1D0->R0G0)", "STANDIN_FAULT=block")
        .exits(0)
        .says("no common start");
}

#[test]
#[ignore = "needs the HIP headers"]
fn each_rank_makes_its_own_calls() {
    let job = Job::within(hip(), 2);
    let calls =
        [0, 1].map(|rank| format!("{{ call = 'copy', src = 'R{rank}H0', exe = 'R{rank}G0', dst = 'R{rank}G0' }}"));
    job.write("s.toml", format!("[[test]]\nname = 't'\nsize = '4K'\ntransfers = [{}]", calls.join(", ")));
    job.pair("", "run s.toml").exits(0);
    assert!(list(&job.case("s/t")["transfers"]).iter().all(|transfer| transfer["latency_us"].as_f64() > Some(0.0)));
    job.pair("STANDIN_DEFECT=skip:copy", "run s.toml").exits(1).says("still holds the old data");
}
