//! Crashes, hangs, signals, full disks, vanished GPUs and rival jobs.

use std::io::{BufRead, BufReader};
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};

use crate::sandbox::{JUNIT, Outcome, RESULTS, SIMULATE, Sandbox, fault, list, pairs, wait_until};

fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// A run whose second case hangs, once its reports show the first; and the process id of its worker.
fn hanging_run(sandbox: &Sandbox, wrapper: &str) -> (Child, String) {
    sandbox.write("s.toml", pairs("expect.min = 40")).machine("").simulate("").exits(0);
    let runner =
        sandbox.machine(&fault("G0->G2", "kind = 'hang'")).start_shell(&format!("exec {wrapper} tb-suite {SIMULATE}"));
    wait_until("reports are replaced while the run hangs", || {
        let junit = std::fs::read_to_string(sandbox.path(JUNIT)).unwrap_or_default();
        junit.contains("not measured") && sandbox.junit().iter().filter(|(_, state)| state == "passed").count() == 1
    });
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let mut workers = processes.filter(|process| {
        std::fs::read(process.path().join("cmdline"))
            .is_ok_and(|words| words == format!("tb-suite\0worker\0{}\0", runner.id()).as_bytes())
    });
    let worker = workers.next().unwrap().file_name().into_string().unwrap();
    (runner, worker)
}

#[test]
fn a_signal_leaves_red_reports_and_no_worker() {
    std::thread::scope(|scope| {
        for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 130), (Signal::HUP, 130), (Signal::KILL, -1)] {
            scope.spawn(move || {
                let sandbox = Sandbox::new();
                let (runner, worker) = hanging_run(&sandbox, "");
                kill_process(Pid::from_child(&runner), signal).unwrap();
                Outcome::of(runner).exits(code);
                wait_until("the worker is gone", || !is_alive(&worker));
                sandbox.assert_reports_incomplete();
                assert_eq!(
                    (sandbox.exceptions().len(), &sandbox.case("s/pair[a=0,b=1]")["verdict"]),
                    (5, &"pass".into())
                );
                sandbox.run(&format!("judge {RESULTS}")).exits(3);
            });
        }
    });
}

#[test]
fn an_interrupted_run_names_the_case_that_hung() {
    let sandbox = Sandbox::new();
    let (runner, _) = hanging_run(&sandbox, "");
    kill_process(Pid::from_child(&runner), Signal::INT).unwrap();
    let hung = "s/pair[a=0,b=2] had not finished after";
    assert!(Outcome::of(runner).exits(130).stderr.lines().last().unwrap().contains(hung));
    assert!(sandbox.read(JUNIT).contains(hung));
}

#[test]
fn a_run_under_nohup_outlives_a_hangup() {
    let sandbox = Sandbox::new();
    let (runner, worker) = hanging_run(&sandbox, "nohup");
    kill_process(Pid::from_child(&runner), Signal::HUP).unwrap();
    kill_process(Pid::from_raw(worker.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    Outcome::of(runner).exits(3).says("the worker crashed (signal: 9");
}

#[test]
fn two_jobs_never_share_an_out_folder() {
    let sandbox = Sandbox::new();
    let (runner, worker) = hanging_run(&sandbox, "");
    sandbox.simulate("--filter '*a=0*'").exits(2).says("another tb-suite is writing to reports/latest");
    assert_eq!(list(&sandbox.results()["runs"]).len(), 6);
    kill_process(Pid::from_raw(worker.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    Outcome::of(runner).exits(3).says("the worker crashed (signal: 9");
}

#[test]
fn each_fault_costs_one_case() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 40"));
    let faults = [("G0->G1", "crash"), ("G1->G0", "hang"), ("G2->G0", "corrupt")]
        .map(|(link, kind)| fault(link, &format!("kind = '{kind}'")));
    sandbox
        .machine(&faults.concat())
        .simulate("--timeout 2s --repeat 2")
        .exits(1)
        .says("SIGABRT")
        .says("timed out after 2s")
        .says("corrupt data");
    assert_eq!(sandbox.exceptions(), ["error s/pair[a=0,b=1]", "error s/pair[a=1,b=0]", "fail s/pair[a=2,b=0]"]);
}

#[test]
fn a_corrupt_transfer_leaves_the_others_of_its_run_their_rates_and_their_limits() {
    let line = "3 4 (G0->G0->G1) (G1->G1->G2) (G2->G2->G0)";
    let sandbox = Sandbox::with_scenario(&format!("[[test]]\nname = 't'\ntransfers = '{line}'\nexpect.min = 40"));
    let faults = fault("G0->G1", "kind = 'corrupt'") + &fault("G1->G2", "factor = 0.5");
    sandbox.machine(&faults).simulate("").exits(1).says("G0->G1: corrupt data").says("G1->G2: slow");
    let rates = list(&sandbox.case("s/t")["transfers"]).iter().map(|one| one["gb_per_s"].as_f64()).collect::<Vec<_>>();
    assert_eq!(rates.iter().map(|rate| rate.map(f64::round)).collect::<Vec<_>>(), [None, Some(24.0), Some(48.0)]);
}

#[test]
fn a_device_is_given_up_after_three_time_outs_in_a_row() {
    let sandbox = Sandbox::with_scenario(
        "[[test]]\nname = 't'\nsweep = { g = [1, 2], n = [1, 2, 3, 4] }\ntransfers = '1 1 (G{{ g }} G{{ g }} N)'",
    );
    sandbox.machine(&fault("G1->G1", "kind = 'hang'")).simulate("--timeout 1s").exits(3);
    let results = sandbox.results();
    let faults: Vec<_> =
        list(&results["runs"]).iter().map(|run| run["attempts"][0]["fault"]["kind"].as_str().unwrap_or("")).collect();
    assert_eq!(faults, ["timed_out", "timed_out", "timed_out", "abandoned", "", "", "", ""]);
}

#[test]
fn one_hung_link_is_given_up_alone_and_a_second_costs_the_gpu() {
    let sandbox = Sandbox::with_scenario(
        "[[test]]\nname = 't'\nsweep = { to = [1, 2, 3], n = [1, 2, 3, 4] }\ntransfers = '-1 (G0 G0 G{{ to }} 1 {{ n }}M)'",
    );
    let faults = |links: &[&str]| {
        let hangs: String = links.iter().map(|link| fault(link, "kind = 'hang'")).collect();
        sandbox.write("m.toml", format!("gpus = 4\n{hangs}")).simulate("--timeout 1s").exits(3);
        let kind =
            |run: &serde_json::Value| run["attempts"][0]["fault"]["kind"].as_str().unwrap_or(".")[..1].to_owned();
        list(&sandbox.results()["runs"]).iter().map(kind).collect::<String>()
    };
    assert_eq!(faults(&["G0->G1"]), "ttta........");
    assert_eq!(faults(&["G0->G1", "G0->G2"]), "tttataaaaaaa");
}

#[test]
fn a_failed_allocation_costs_one_case() {
    let sandbox = Sandbox::new();
    sandbox.write("s.cfg", "## huge\n-1 (C0 C0 C0 1 15T)\n## large\n-1 (C0 C0 N 1 3G)\n## small\n-1 (C0 C0 C0 1 4K)");
    sandbox
        .shell("ulimit -v 2000000; tb-suite run s.cfg --cpu-only")
        .exits(3)
        .says("cannot allocate 30.0 TiB")
        .says("cannot allocate 3.0 GiB");
    assert_eq!(sandbox.exceptions(), ["error s/huge", "error s/large"]);
}

#[test]
fn a_full_disk_leaves_red_reports() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 40"));
    sandbox.simulate("").exits(0);
    // There is room for the first red reports and for a green junit.xml, but not for results.json.
    let outcome = sandbox.shell(&format!("ulimit -f 4; tb-suite {SIMULATE}")).exits(3);
    assert!(!outcome.says("cannot write reports/latest/results.json").says("INCOMPLETE").stdout.contains("PASSED"));
    sandbox.assert_reports_incomplete();
    sandbox.shell(&format!("ulimit -f 0; tb-suite {SIMULATE}")).exits(3);
    assert_eq!(sandbox.shell("ls -A reports/latest").stdout, "earlier\n");
}

#[test]
fn an_old_green_report_survives_no_mistake_and_an_input_survives_all() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 40"));
    for mistake in ["--set x=1", "--no-such-flag", "--size big"] {
        sandbox.simulate("").exits(0);
        sandbox.simulate(mistake).exits(2);
        sandbox.assert_reports_incomplete();
    }
    sandbox.simulate("").exits(0);
    let results = sandbox.read(RESULTS);
    for command in [
        format!("judge {RESULTS} --baseline absent.json"),
        format!("judge {RESULTS} --oops"),
        format!("{SIMULATE} --baseline {RESULTS}"),
    ] {
        sandbox.run(&command).exits(2);
        assert_eq!((sandbox.read(RESULTS), sandbox.junit()[0].1.as_str()), (results.clone(), "error"));
    }
}

#[test]
fn a_gpu_that_is_on_the_bus_but_unusable_is_red() {
    let sandbox = Sandbox::new();
    sandbox
        .write("s.cfg", "-1 (C0 C0 C0 1 4K)")
        .set("TB_SUITE_SYSFS", "sys")
        .set("ROCR_VISIBLE_DEVICES", "")
        .set("CUDA_VISIBLE_DEVICES", "");
    let plug = |address: &str, ids: [&str; 3]| {
        ["vendor", "device", "class"].into_iter().zip(ids).for_each(|(file, id)| {
            sandbox.write(&format!("sys/bus/pci/devices/{address}/{file}"), id);
        });
    };
    plug("0000:01:00.0", ["0x10de", "0x25a0", "0x030200"]);
    plug("0000:02:00.0", ["0x1002", "0x15bf", "0x030000"]);
    plug("0000:03:00.0", ["0x1002", "nonsense", ""]);
    sandbox.run("run s.cfg").exits(0);

    plug("0000:e5:00.0", ["0x1002", "0x74a1", "0x120000"]);
    plug("0000:f5:00.0", ["0x10de", "0x2330", "0x030200"]);
    sandbox
        .run("run s.cfg")
        .exits(3)
        .says("2 GPUs on the PCI bus")
        .says("0000:e5:00.0, 0000:f5:00.0")
        .says("ROCR_VISIBLE_DEVICES=\"\" is set");
    sandbox.assert_reports_incomplete();
    sandbox.run("run s.cfg --gpus 2").exits(3).says("has 0 GPUs usable");
    sandbox.run("run s.cfg --gpus 0").exits(0);
    sandbox.run("run s.cfg --cpu-only").exits(0);
    sandbox.run("run s.cfg --simulate m.toml --gpus 4").exits(3);
}

#[test]
fn two_jobs_on_one_host_take_turns() {
    let sandbox = Sandbox::new();
    sandbox.write("s.cfg", "-1 (C0 C0 C0 1 4K)").write("turn/held", "");
    let rival = std::fs::File::open(sandbox.path("turn")).unwrap();
    rival.lock().unwrap();
    sandbox.run("run s.cfg --cpu-only --wait 100ms").exits(3).says("another tb-suite kept this host");

    let mut waiting = sandbox.start("run s.cfg --cpu-only");
    let mut log = BufReader::new(waiting.stderr.take().unwrap()).lines();
    assert!(log.next().unwrap().unwrap().contains("waiting for its turn"));
    sandbox.assert_reports_incomplete();
    rival.unlock().unwrap();
    Outcome::of(waiting).exits(0);
}
