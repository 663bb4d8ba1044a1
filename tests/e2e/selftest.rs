//! `tb-suite selftest`, on this host's CPUs and on the stand-in GPUs.

use serde_json::Value;

use crate::gpu::{LIBRARIES, hip};
use crate::sandbox::{Outcome, Sandbox, list, wait_until};

const FILE: &str = "reports/latest/selftest.json";

fn file(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read(FILE)).unwrap()
}

/// The names of the steps that ended in this state.
pub fn steps(sandbox: &Sandbox, state: &str) -> Vec<String> {
    let file = file(sandbox);
    let steps = list(&file["steps"]).iter().filter(|step| step["state"] == state);
    steps.map(|step| step["name"].as_str().unwrap().to_owned()).collect()
}

fn has(steps: &[String], start: &str) -> bool {
    steps.iter().any(|name| name.starts_with(start))
}

/// A host with nothing on its PCI bus, whose runtimes, if it has any, see no GPU.
fn without_gpus() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("sys/empty", "").set("TB_SUITE_SYSFS", "sys");
    sandbox.set("ROCR_VISIBLE_DEVICES", "").set("CUDA_VISIBLE_DEVICES", "");
    sandbox
}

#[test]
fn without_a_gpu_it_says_so_and_tries_the_cpu() {
    let sandbox = without_gpus();
    sandbox
        .run("selftest")
        .exits(0)
        .says("this host has no GPU")
        .says("1 of 524288 words checked are wrong")
        .says("PASSED");
    assert_eq!(
        steps(&sandbox, "ok"),
        ["discovery", "executor C (CPU threads) on each NUMA node", "a planted corruption in host memory"]
    );
    assert_eq!(file(&sandbox)["passed"], true);
    sandbox.run("selftest --cpu-only --out elsewhere").exits(0).says("elsewhere/selftest.json");
    assert_eq!(sandbox.path("elsewhere").read_dir().unwrap().count(), 1);
}

#[test]
fn a_gpu_that_cannot_be_used_fails_and_the_cpu_is_still_tried() {
    let sandbox = without_gpus();
    let fails = |flags: &str| {
        let outcome = sandbox.run(&format!("selftest {flags}")).exits(3).says("remedy: ");
        assert_eq!(steps(&sandbox, "failed"), ["loading the GPU runtime", "discovery"]);
        assert!(has(&steps(&sandbox, "ok"), "executor C") && file(&sandbox)["passed"] == false);
        outcome
    };
    fails("--gpus 1").says("has 0 GPUs usable");
    if cfg!(not(feature = "link-hip")) {
        fails("--rocm sys").says("libamdhip64");
    }
    for (name, text) in [("vendor", "0x1002"), ("device", "0x74a1"), ("class", "0x120000")] {
        sandbox.write(&format!("sys/bus/pci/devices/0000:15:00.0/{name}"), text);
    }
    fails("").says("1 GPU on the PCI bus").says("cannot be used (0000:15:00.0)");
    sandbox.run("selftest --gpus 0").exits(0);
}

#[test]
fn no_earlier_pass_survives_bad_flags_or_a_signal() {
    let sandbox = without_gpus();
    sandbox.run("selftest").exits(0);
    sandbox.run("selftest --rocm absent").exits(2);
    assert_eq!(file(&sandbox)["passed"], false);

    sandbox.run("selftest").exits(0);
    let turn = std::fs::File::open(sandbox.path("turn")).unwrap();
    turn.lock().unwrap();
    let waiting = sandbox.start("selftest");
    wait_until("the file is red", || sandbox.read(FILE).contains(r#""passed": false"#));
    rustix::process::kill_process(rustix::process::Pid::from_child(&waiting), rustix::process::Signal::TERM).unwrap();
    Outcome::of(waiting).exits(130);
    assert_eq!(file(&sandbox)["complete"], false);

    sandbox.write("taken", "").run("selftest --out taken").exits(3).says("`--out` names another folder");
}

#[test]
#[ignore = "needs the HIP headers"]
fn the_file_names_no_host_user_or_serial_number() {
    let (sandbox, host) = (hip(), rustix::system::uname().nodename().to_string_lossy().into_owned());
    let (user, serial) = ("Quincy Vale", "8932f937d72c4106");
    sandbox.write(&format!("homes/{user}/rocm/lib/libamdhip64.so"), "damaged").write(&format!("{host}/other"), "");
    sandbox.set("HOME", sandbox.path(&format!("homes/{user}"))).set("USER", "qvale");
    sandbox.set("ROCR_VISIBLE_DEVICES", format!("GPU-{serial}")).set("HSA_XNACK", format!("qvale@{host}"));
    let rocm = sandbox.path(&format!("homes/{user}/rocm")).display().to_string();
    for (flags, shown) in [(format!("--rocm '{rocm}'"), user), (format!("--storage '{host}' --gpus 3"), serial)] {
        let outcome = sandbox.run(&format!("selftest {flags}"));
        if cfg!(not(feature = "link-hip")) {
            outcome.exits(3).says(shown);
        }
        let text = sandbox.read(FILE);
        let words: Vec<&str> = text.split(['"', ' ', '/', '@']).collect();
        assert!(!words.contains(&&*host), "{text}");
        for secret in ["Quincy", "Vale", "qvale", "homes", serial, &LIBRARIES.display().to_string()] {
            assert!(!text.contains(secret), "{secret} in {text}");
        }
    }
    assert_eq!(file(&sandbox)["machine"]["gpus"][1]["pci"], "0000:25:00.0");
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_passes_every_step_that_it_offers() {
    let sandbox = hip();
    sandbox.write("folder/other", "").run("selftest --storage folder").exits(0);
    let skipped = steps(&sandbox, "skipped");
    let may_lack = ["memory P", "memory H (pageable host)", "executor T", "executor I"];
    assert!(skipped.iter().all(|name| may_lack.iter().any(|start| name.starts_with(start))), "{skipped:?}");
    assert!(has(&steps(&sandbox, "ok"), "peer access"));
}

#[test]
#[ignore = "needs the HIP headers"]
fn hip_faults_fail_their_steps_and_the_rest_goes_on() {
    for (fault, message) in
        [("corrupt", "words checked are wrong"), ("skip", "never written"), ("crash", "Memory access fault")]
    {
        let sandbox = hip();
        sandbox.set("STANDIN_FAULT", fault).run("selftest").exits(3).says(message);
        let (failed, ok) = (steps(&sandbox, "failed"), steps(&sandbox, "ok"));
        for name in
            ["memory G", "executor G (GPU kernel)", "executor D (DMA engine)", "executor B", "each GPU", "peer access"]
        {
            assert!(has(&failed, name), "{fault}: {failed:?}");
        }
        assert!(["compiling", "pingpong", "the events' clock"].iter().all(|name| has(&ok, name)), "{fault}: {ok:?}");
    }
}

#[cfg(not(feature = "link-hip"))]
mod cuda {
    use super::*;
    use crate::gpu::{calls, standin};

    #[test]
    #[ignore = "needs the CUDA header"]
    fn each_broken_assumption_fails_its_own_step_alone() {
        for (fault, step, message) in [
            ("blind", "a planted corruption in GPU memory", "did not find it"),
            ("slow-clock", "the kernels' clock", "use_single_stream=false"),
            ("slow-events", "the events' clock", "use_hip_events=false"),
        ] {
            let sandbox = standin("cuda");
            sandbox.set("STANDIN_FAULT", fault).run("selftest").exits(3).says(message);
            assert_eq!(steps(&sandbox, "failed"), [step]);
        }
        let sandbox = standin("cuda");
        sandbox
            .set("STANDIN_FAULT", "no-compiler")
            .run("selftest")
            .exits(3)
            .says("invalid value for --gpu-architecture");
        assert_eq!(steps(&sandbox, "failed")[0], "compiling for G0");
    }

    #[test]
    #[ignore = "needs the CUDA header"]
    fn a_hang_costs_a_time_out() {
        let sandbox = standin("cuda");
        sandbox.run("selftest").exits(0);
        sandbox.set("STANDIN_FAULT", "hang").run("selftest --timeout 500ms").exits(3).says("G0->D0->G0: timed out");
        assert_eq!(file(&sandbox)["complete"], true);
    }

    #[test]
    #[ignore = "needs the CUDA header"]
    fn sixty_three_gpus_take_no_more_workers_than_two() {
        let workers = |gpus: &str| {
            let sandbox = standin("cuda");
            sandbox.set("STANDIN_GPUS", gpus).run("selftest").exits(0).says(&format!("{gpus} GPUs"));
            // Loading and discovery have a worker each, and the two steps on the CPU load no runtime.
            assert_eq!(calls(&sandbox, "cuInit"), steps(&sandbox, "ok").len() - 2);
            calls(&sandbox, "cuInit")
        };
        assert_eq!(workers("63"), workers("2"));
    }
}

#[test]
fn a_mistyped_flag_leaves_no_earlier_pass() {
    let sandbox = Sandbox::new();
    sandbox.write("reports/latest/selftest.json", r#"{"passed": true}"#).run("selftest --timeout soon").exits(2);
    assert!(sandbox.read("reports/latest/selftest.json").contains(r#""passed": false"#));
}
