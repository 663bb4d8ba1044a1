//! Open MPI, MPICH and Slurm. Each job has a network of its own, which takes root.

use rustix::process::{Signal, kill_process};

use super::{LINES, RUN, RUN_ON, assert_measured, assert_no_process_is_left, measuring_rank, stopped};
use crate::sandbox::{Outcome, Sandbox, project};

const OPEN_MPI: &str = "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none";
const MPICH: &str = "$TB_TEST_MPICH/bin/mpiexec";
const IN_OWN_NETWORK: &str = "unshare --net sh -c 'ip link set lo up; exec \"$@\"' - timeout 5m";

fn sandbox() -> Sandbox {
    assert!(std::env::var_os("TB_TEST_MPICH").is_some(), "TB_TEST_MPICH is not set; see .ci/install-cluster");
    let sandbox = Sandbox::new();
    sandbox.write("s.cfg", LINES);
    sandbox
}

fn launch(sandbox: &Sandbox, command: &str) -> Outcome {
    sandbox.shell(&format!("{IN_OWN_NETWORK} {command}"))
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn two_ranks_run_under_open_mpi_and_under_mpich() {
    for launcher in [OPEN_MPI, MPICH] {
        let sandbox = sandbox();
        let outcome = launch(&sandbox, &format!("{launcher} -n 2 tb-suite {RUN}")).exits(0);
        assert_measured(&sandbox);
        assert_eq!(outcome.stdout.matches("PASSED: 2 pass").count(), 1);
        let is_test_pinned = sandbox.shell("test $(nproc) -lt $(getconf _NPROCESSORS_ONLN)").code == 0;
        assert!(is_test_pinned || !outcome.stderr.contains("pinned"), "{}", outcome.stderr);
        // Samples enough that the message which holds them is too long for MPI to send at once.
        launch(
            &sandbox,
            &format!("{launcher} -n 3 tb-suite {RUN} --size 4K --filter s/second --option num_iterations=20000")
                .replace("--size 64K", ""),
        )
        .exits(0);
        launch(&sandbox, &format!("{launcher} -n 1 tb-suite {RUN} : -n 1 tb-suite {RUN} --option byte_offset=4"))
            .exits(2);
        assert!(stopped(&sandbox).contains("has different scenarios"));
    }
}

/// Cray's library is MPICH with this check at its start.
const CRAY_MPICH: &str = r#"
#include <stdlib.h>
int PMPI_Init_thread(int *, char ***, int, int *);
int MPI_Init_thread(int *count, char ***words, int wanted, int *provided) {
  const char *gpu_support = getenv("MPICH_GPU_SUPPORT_ENABLED");
  if (gpu_support && atoi(gpu_support)) abort();
  return PMPI_Init_thread(count, words, wanted, provided);
}
"#;

#[test]
#[ignore = "needs MPICH"]
fn cray_mpich_is_not_asked_for_gpu_support() {
    let sandbox = sandbox();
    sandbox
        .write("cray.c", CRAY_MPICH)
        .set("MPICH_GPU_SUPPORT_ENABLED", "1")
        .set("TB_SUITE_MPI", "./libmpi_cray.so.12");
    let link = "-Wl,--no-as-needed,-rpath,$TB_TEST_MPICH/lib $TB_TEST_MPICH/lib/libmpi.so.12";
    sandbox.shell(&format!("gcc -shared -fPIC cray.c -o libmpi_cray.so.12 {link}")).exits(0);
    launch(&sandbox, &format!("{MPICH} -n 2 tb-suite {RUN}")).exits(0);
    assert_measured(&sandbox);
}

#[test]
#[ignore = "needs Open MPI"]
fn a_rank_that_is_pinned_to_one_core_is_warned_of() {
    let pinning = OPEN_MPI.replace("none", "hwthread:overload-allowed");
    launch(&sandbox(), &format!("{pinning} -n 2 tb-suite {RUN}")).exits(0).says("is pinned to 1 of the");
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn the_library_of_another_launcher_is_refused() {
    let sandbox = sandbox();
    let outcome = launch(&sandbox, &format!("env TB_SUITE_MPI=libmpi.so.40 {MPICH} -n 2 tb-suite {RUN}"));
    assert!(outcome.code != 0 && stopped(&sandbox).contains("makes its rank 0 of 2 into rank 0 of 1"));
    launch(&sandbox, &format!("env TB_SUITE_MPI=./absent.so {OPEN_MPI} -n 2 tb-suite {RUN}")).exits(3);
    assert!(stopped(&sandbox).contains("absent.so"));
    assert_no_process_is_left(&sandbox);
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn a_rank_that_is_killed_or_hangs_under_a_launcher_is_named() {
    for (launcher, victim, signal) in [
        (OPEN_MPI, "OMPI_COMM_WORLD_RANK=2", Signal::KILL),
        (OPEN_MPI, "OMPI_COMM_WORLD_RANK=2", Signal::STOP),
        (MPICH, "PMI_RANK=2", Signal::KILL),
        (MPICH, "PMI_RANK=2", Signal::STOP),
    ] {
        let sandbox = sandbox();
        let job =
            sandbox.start_shell(&format!("{IN_OWN_NETWORK} {launcher} -n 3 tb-suite {RUN_ON} --timeout 15s 2>log"));
        kill_process(measuring_rank(&sandbox, victim), signal).unwrap();
        assert_ne!(Outcome::of(job).code, 0);
        assert!(stopped(&sandbox).contains("rank 2 ("), "{launcher}, {signal:?}: {}", sandbox.read("log"));
        assert_no_process_is_left(&sandbox);
    }
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn a_rank_that_never_arrives_under_a_launcher_is_named() {
    for launcher in [OPEN_MPI, MPICH] {
        let sandbox = sandbox();
        let outcome = launch(&sandbox, &format!("{launcher} -n 1 tb-suite {RUN} --timeout 5s : -n 1 sleep 600"));
        assert!(![0, 124].contains(&outcome.code), "{launcher}: {}", outcome.stderr);
        assert_eq!(stopped(&sandbox), "rank 1 never arrived in MPI_Init within 5s");
        assert_no_process_is_left(&sandbox);
    }
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn one_of_many_ranks_that_never_arrives_under_a_launcher_is_named() {
    let (comes, stays_away) = (format!("-n 2 tb-suite {RUN} --timeout 8s"), "-n 1 sleep 600");
    let comes_late = format!("-n 1 sh -c 'sleep 5; exec tb-suite {RUN} --timeout 8s'");
    for launcher in [OPEN_MPI, MPICH] {
        for (ranks, named) in [
            (format!("{comes_late} : {comes} : {stays_away}"), "rank 3 never arrived in MPI_Init within 8s"),
            (format!("{comes} : {stays_away} : {comes}"), "rank 2 never arrived in MPI_Init within 8s"),
            (format!("{stays_away} : {comes}"), "rank 0 never arrived in MPI_Init within 11s"),
        ] {
            let sandbox = sandbox();
            let outcome = launch(&sandbox, &format!("{launcher} {ranks}"));
            assert!(![0, 124].contains(&outcome.code), "{launcher}: {}", outcome.stderr);
            assert!(stopped(&sandbox).starts_with(named), "{launcher}: {}", stopped(&sandbox));
            sandbox.shell("test -e reports/latest/.waiting-ranks").exits(1);
            assert_no_process_is_left(&sandbox);
        }
    }
}

#[test]
#[ignore = "needs Slurm, Open MPI and MPICH"]
fn two_slurm_nodes_run_one_job_or_two() {
    let (sandbox, manual) = (sandbox(), std::fs::read_to_string(project("docs/clusters.md")).unwrap());
    let advised = manual.lines().find(|line| line.starts_with("srun ")).unwrap().split_once(" tb-suite").unwrap().0;
    let script = format!(
        "set -e; srun='timeout 5m srun --nodes 2'
        timeout 5m salloc --exclusive --nodes 2 {advised} printenv SLURM_CPUS_ON_NODE >cpus
        $srun --mpi=pmix tb-suite {RUN} --out pmix
        LD_LIBRARY_PATH=$TB_TEST_MPICH/lib $srun --mpi=pmi2 tb-suite {RUN} --out pmi2
        TB_NUM_RANKS=2 TB_MASTER_ADDR=127.0.0.1 $srun tb-suite {RUN} --out sockets
        $srun sh -c 'tb-suite run one.cfg --cpu-only --alone --out $SLURMD_NODENAME'
        $srun --mpi=none tb-suite {RUN}"
    );
    sandbox.write("one.cfg", "-1 (C0 C0 C0 1 4K)").write("script", script);
    sandbox.shell(&format!("'{}' bash script", project("tests/cluster/slurm").display())).exits(3);
    assert!(stopped(&sandbox).contains("pass it `--mpi=pmix`"));
    assert_eq!(sandbox.read("cpus"), "2\n2\n", "the manual's srun leaves each rank all CPUs of its node");
    for out in ["pmix", "pmi2", "sockets"] {
        sandbox.run(&format!("judge {out}/results.json")).exits(0);
        assert_measured(&sandbox);
    }
    for out in ["n1", "n2"] {
        sandbox.run(&format!("judge {out}/results.json")).exits(0).says("PASSED: 1 pass");
    }
}
