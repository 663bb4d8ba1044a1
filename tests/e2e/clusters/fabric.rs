//! The shipped tests on simulated clusters: each fault is one cause, and only a host's own fault drains it.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::sandbox::{Outcome, Sandbox, list, project};

const TOPOLOGY: &str = "# Four leaves.
SwitchName=leaf1 Nodes=gpu[01-04]
switchname=leaf2 nodes=gpu[05-06],gpu07,gpu08 LinkSpeed=400
SwitchName=leaf3 \\
  Nodes=gpu[09-12]
SwitchName=leaf4 Nodes=gpu[13-16]
SwitchName=spine Switches=leaf[1-4]
";
const SIXTEEN: &str = "like = 'mi300x'\nhosts = 'gpu[01-16]'\nsimulate.noise = '1%'\n";
const PAIR: &str = "like = 'mi300x'\nhosts = 'gpu[01-02]'\n";

struct Cluster(Sandbox);

fn slow(devices: impl IntoIterator<Item = String>) -> String {
    let faults = devices.into_iter().map(|device| format!("{{ device = '{device}', factor = 0.7 }}"));
    format!("simulate.fault = [{}]", faults.format(", "))
}

impl Cluster {
    fn of(machine: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("m.toml", machine).write("topology.conf", TOPOLOGY);
        Self(sandbox)
    }

    /// Of four hosts, with the JSON of each changed.
    fn edited(edit: impl FnOnce(&mut [Value]), faults: Value) -> Self {
        let cluster = Self::of("like = 'mi300x'\nhosts = 'gpu[01-04]'");
        cluster.run("--filter '*write[rail=0]'").exits(0);
        let mut machine = cluster.0.results()["machine"].take();
        for (number, nic) in
            machine["hosts"].as_array_mut().unwrap().iter_mut().flat_map(|host| nics(host).iter_mut().enumerate())
        {
            nic["pci"] = format!("0000:{number}1:00.0").into();
        }
        edit(machine["hosts"].as_array_mut().unwrap());
        machine["simulate"] = json!({ "fault": faults });
        cluster.0.write("m.toml", machine.to_string());
        cluster
    }

    fn run(&self, flags: &str) -> Outcome {
        self.0.run(&format!("run '{}' --simulate m.toml {flags}", project("scenarios/cluster").display()))
    }

    /// Each cause as far as its colon, and the drain list.
    fn findings(&self) -> (Vec<String>, String) {
        let results = self.0.results();
        let titles = list(&results["causes"]).iter().map(|cause| cause["title"].as_str().unwrap());
        let names = titles.map(|title| title.split(':').next().unwrap().to_owned()).sorted().collect();
        (names, self.0.read("reports/latest/drain.txt").split_whitespace().join(" "))
    }

    #[track_caller]
    fn assert_finds(&self, flags: &str, code: i32, causes: &[&str], drain: &str) -> Outcome {
        let outcome = self.run(flags).exits(code);
        let (found, drained) = self.findings();
        assert_eq!(
            (found.iter().map(String::as_str).collect_vec(), &*drained),
            (causes.to_vec(), drain),
            "{}",
            outcome.stdout
        );
        outcome
    }
}

fn nics(host: &mut Value) -> &mut Vec<Value> {
    host["nics"].as_array_mut().unwrap()
}

#[test]
fn a_part_of_a_host_is_named_and_drains_it() {
    for (faults, cause) in [
        (slow(["R5I3".into()]), "nic3 of gpu06 (R5I3)"),
        (slow(["R5G3".into()]), "The path from GPU 3 to nic3 of gpu06 (R5I3)"),
        (slow((0..8).map(|nic| format!("R5I{nic}"))), "The NICs of gpu06 (R5)"),
    ] {
        let cluster = Cluster::of(&format!("{SIXTEEN}{faults}"));
        cluster.assert_finds("--topology topology.conf", 1, &[cause], "gpu06").says("drain: gpu06\n");
        cluster.0.run("fleet reports/latest --out fleet").exits(1).says("drain: gpu06\n").says("1 fail, 15 pass");
    }
}

#[test]
fn a_part_of_the_network_is_named_and_drains_no_host() {
    let at_leaf3 = slow((8..12).map(|rank| format!("R{rank}I3")));
    for (faults, cause) in [
        (slow(["I3".into()]), "Rail 3 (nic3)"),
        (at_leaf3, "Rail 3 (nic3) at the switch leaf3"),
        ("simulate.fault = [{ switch = 'leaf2', factor = 0.7 }]".into(), "The switch leaf2"),
        (
            "simulate.fault = [{ switch = 'leaf2', uplinks = true, factor = 0.7 }]".into(),
            "The uplinks of the switch leaf2",
        ),
    ] {
        let cluster = Cluster::of(&format!("{SIXTEEN}{faults}"));
        cluster.assert_finds("--topology topology.conf", 1, &[cause], "");
        cluster.0.run("fleet reports/latest --out fleet").exits(1).says("it is not drained");
        assert_eq!(cluster.0.read("fleet/drain.txt"), "");
    }
    let half_a_rail = Cluster::of(&format!("{SIXTEEN}{}", slow((8..16).map(|rank| format!("R{rank}I3")))));
    half_a_rail.assert_finds("", 1, &["Rail 3 (nic3)"], "").says("it holds 8 NICs, on gpu09, gpu10");
}

#[test]
fn slow_rails_do_not_become_the_norm() {
    let cluster = Cluster::of(&format!("{SIXTEEN}{}", slow((0..5).map(|rail| format!("I{rail}")))));
    let rails = (0..5).map(|rail| format!("Rail {rail} (nic{rail})")).collect_vec();
    cluster.assert_finds("", 1, &rails.iter().map(String::as_str).collect_vec(), "");
}

#[test]
fn further_pairs_tell_which_end_of_a_link_is_at_fault() {
    let with = |fault: &str| Cluster::of(&format!("{PAIR}simulate.fault = [{fault}]"));
    for (fault, code, cause, drain) in [
        ("{ device = 'R1I3', factor = 0.7 }", 1, "nic3 of gpu02 (R1I3)", "gpu02"),
        ("{ device = 'R0I3', kind = 'hang' }", 3, "nic3 of gpu01 (R0I3)", "gpu01"),
        ("{ link = 'R0I3->R1I3', factor = 0.7 }", 1, "R0I3->R1I3", ""),
        ("{ device = 'I3', factor = 0.7 }", 1, "R0I3->R1I3 and R1I3->R0I3", ""),
    ] {
        let cluster = with(fault);
        cluster.assert_finds("", code, &[cause], drain);
        assert_eq!(list(&cluster.0.results()["supporting_runs"]).len(), 2, "{fault}");
        cluster.0.run("judge reports/latest/results.json").exits(code).says(&format!("CAUSE  {cause}:"));
    }
}

#[test]
fn a_waiver_follows_its_host_to_any_rank() {
    let faulty = |hosts: &str, nic: &str| format!("like = 'mi300x'\nhosts = '{hosts}'\n{}", slow([nic.into()]));
    let cluster = Cluster::of(&faulty("gpu[01-04]", "R2I3"));
    cluster.0.run("init").exits(0);
    let run = |machine: String| cluster.0.write("m.toml", machine).run("run scenarios/cluster --simulate m.toml");
    run(faulty("gpu[01-04]", "R2I3")).exits(1);
    let waiver = cluster.0.results()["causes"][0]["waiver"].as_str().unwrap().to_owned();
    cluster.0.write("scenarios/suite.toml", cluster.0.read("scenarios/suite.toml") + &waiver);
    run(faulty("gpu[01-04]", "R2I3")).exits(0);
    run(faulty("gpu[03-06]", "R0I3")).exits(0);
    run(faulty("gpu[03-06]", "R2I3")).exits(1);
}

#[test]
fn a_working_fabric_passes_and_a_slow_one_does_not() {
    // GPU memory as in the table of four hosts in TransferBench's manual, beside host memory at the rate of the port.
    let published = "simulate.bandwidth.nic = 49\nsimulate.rate = [{ class = 'nic', memory = 'G', gb_per_s = 31.3 }]";
    let cluster = Cluster::of(&format!("like = 'mi355x'\nhosts = 'node[1-4]'\n{published}"));
    cluster.run("").exits(0);
    assert_eq!(cluster.0.read("reports/latest/drain.txt"), "");
    let metrics = cluster.0.read("reports/latest/metrics.prom");
    assert_eq!(metrics.matches("\ntb_suite_nic_bytes_per_second{").count(), 32);
    assert!(metrics.contains(r#"device="R2I5",host="node3",nic="nic5"}"#));
    cluster.0.run("fleet reports/latest --hosts 4 --out fleet").exits(0).says("4 pass");

    Cluster::of(&format!("{PAIR}simulate.bandwidth.nic = 20")).assert_finds("", 1, &["The nic links"], "");
    let half =
        "every_nic.peak = 20\nsimulate.bandwidth.nic = 19.5\nsimulate.rate = [{ memory = 'G', gb_per_s = 10.2 }]";
    let cluster = Cluster::of(&format!("{PAIR}{half}"));
    cluster.assert_finds("", 1, &["RDMA with GPU memory"], "").says("of its counterpart");
    let rerun = cluster.0.results()["causes"][0]["rerun"].as_str().unwrap().to_owned();
    cluster.0.shell(&rerun).exits(1).says("of its counterpart");
}

#[test]
fn a_port_that_trained_low_is_held_to_its_like() {
    let cluster = Cluster::edited(|hosts| nics(&mut hosts[2])[6]["peak"] = 25.into(), json!([]));
    cluster.assert_finds("", 1, &["nic6 of gpu03 (R2I6)"], "gpu03").says("rated at 25 GB/s, and NICs like it at 50");
}

#[test]
fn a_port_that_is_down_or_gone_is_red_and_its_rail_is_still_measured() {
    let down: fn(&mut [Value]) = |hosts| nics(&mut hosts[0])[3]["down"] = true.into();
    let gone: fn(&mut [Value]) = |hosts| {
        nics(&mut hosts[0]).remove(3);
        (3..8).for_each(|gpu| hosts[0]["gpus"][gpu]["nic"] = (gpu - 1).into());
    };
    for (edit, words) in [(down, "nic3 is down on gpu01"), (gone, "nic3 is missing on gpu01")] {
        let cluster = Cluster::edited(edit, json!([]));
        cluster.assert_finds("", 1, &["cluster/nics/ports"], "gpu01").says(words);
        let case = cluster.0.case("cluster/nics/write[rail=3]");
        assert!(case["verdict"] == "pass" && list(&case["transfers"]).len() == 3);
    }
}

#[test]
fn a_rail_goes_by_its_place_and_not_by_its_number() {
    let renumbered = |hosts: &mut [Value]| {
        nics(&mut hosts[1]).swap(0, 7);
        (hosts[1]["gpus"][0]["nic"], hosts[1]["gpus"][7]["nic"]) = (7.into(), 0.into());
    };
    let cluster = Cluster::edited(renumbered, json!([{ "device": "R1I7", "factor": 0.7 }]));
    cluster.assert_finds("", 1, &["nic0 of gpu02 (R1I7)"], "gpu02");
    assert_eq!(cluster.0.case("cluster/nics/write[rail=0]")["transfers"][0]["exe"], "R0I0.7");
}

#[test]
fn every_nic_is_tested_or_the_run_says_why_not() {
    let two_for_each_gpu = "like = 'mi355x'\nhosts = 'n[1-3]'\ngpus = 4\nnics = 8\ngpu_nic = [0, 2, 4, 6]\n";
    let cluster = Cluster::of(&format!("{two_for_each_gpu}{}", slow(["R1I3".into()])));
    cluster.assert_finds("--set expected_gpus=4", 1, &["nic3 of n2 (R1I3)"], "n2");

    let front_end =
        |hosts: &mut [Value]| hosts.iter_mut().for_each(|host| nics(host).push(json!({ "name": "eth0", "peak": 3 })));
    Cluster::edited(front_end, json!([])).run("").exits(0).says("eth0: not among the `rails`");
}

#[test]
fn a_hang_or_a_crash_costs_only_its_own_transfers() {
    for kind in ["hang", "crash"] {
        let cluster = Cluster::of(&format!("{SIXTEEN}simulate.fault = [{{ device = 'R5I3', kind = '{kind}' }}]"));
        cluster.assert_finds("", 3, &["nic3 of gpu06 (R5I3)"], "gpu06");
        let results = cluster.0.results();
        for transfer in list(&results["runs"]).iter().flat_map(|run| list(&run["transfers"])) {
            let is_struck =
                [&transfer["srcs"][0], &transfer["dsts"][0]].iter().any(|end| end.as_str().unwrap().starts_with("R5"))
                    && transfer["exe"].as_str().unwrap().ends_with("I3.3");
            assert_eq!(transfer["gb_per_s"].is_null(), is_struck, "{transfer}");
        }
    }
    let everywhere = Cluster::of(&format!("{PAIR}simulate.fault = [{{ switch = 'leaf1', kind = 'hang' }}]"));
    everywhere.assert_finds("--topology topology.conf", 3, &["The nic links"], "");
}

#[test]
fn a_burn_in_loads_the_nics() {
    let cluster = Cluster::of(
        "like = 'mi300x'\nhosts = 'gpu[01-03]'\nsimulate.fault = [{ device = 'R1I2', after = '5m', factor = 0.3 }]",
    );
    let scenario = project("scenarios/burn-in.toml");
    let flags = "--simulate m.toml --duration 10m --filter '*/nics'";
    cluster.0.run(&format!("run '{}' {flags}", scenario.display())).exits(1).says("nic2 of gpu02 (R1I2)");
}

#[test]
fn a_mistaken_topology_is_refused_with_its_place() {
    let cluster = Cluster::of(&format!("{PAIR}simulate.fault = [{{ switch = 'leaf9', factor = 0.5 }}]"));
    for (text, words) in [
        (TOPOLOGY, "unknown switch `leaf9`"),
        ("SwitchName=a Nodes=gpu01", "no switch of this topology has the host `gpu02`"),
        ("SwitchName=a Nodes=gpu[01-02", "topology.conf:1:14"),
        ("SwitchName=a Node=gpu01", "`Nodes`"),
        ("SwitchName=a Nodes=gpu01, gpu02", "is not a list of hosts"),
        ("SwitchName=a Nodes=n[0-9999999999]", "over the limit"),
    ] {
        cluster.0.write("topology.conf", text);
        cluster.run("--topology topology.conf").exits(2).says(words);
    }
}
