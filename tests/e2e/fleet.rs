//! `fleet`

use crate::sandbox::{JUNIT, Sandbox, fault, pairs, project};

const DRAIN: &str = "reports/latest/drain.txt";

/// Simulates the host `nNUMBER` into `hosts`, with these lines in its `[simulate]` table.
fn add_host(sandbox: &Sandbox, number: usize, hardware: &str, simulate: &str) {
    let machine = format!("name = 'n{number}'\ngpus = 4\n{hardware}\n[simulate]\nseed = {number}\n{simulate}");
    sandbox.write("m.toml", machine).simulate(&format!("--out hosts/n{number}"));
}

pub fn fleet_of(count: usize, noise: &str) -> Sandbox {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    (1..=count).for_each(|number| add_host(&sandbox, number, "software.rocm = '7.1'", &format!("noise = '{noise}'")));
    sandbox
}

fn not_passed(sandbox: &Sandbox) -> Vec<String> {
    sandbox
        .junit()
        .into_iter()
        .filter(|(_, state)| state != "passed")
        .map(|(name, state)| format!("{state} {name}"))
        .collect()
}

#[test]
fn the_one_slow_host_of_twelve_is_named_and_no_other() {
    let sandbox = fleet_of(12, "1%");
    sandbox.run("fleet hosts --hosts 12").exits(0).says("PASSED (SIMULATED): 12 pass");
    assert_eq!(sandbox.read(DRAIN), "");
    add_host(&sandbox, 7, "software.rocm = '7.0'", "noise = '1%'\nbandwidth.peer = 40.8");
    let outcome = sandbox.shell("tb-suite fleet hosts/*/results.json hosts/n1 --hosts 12").exits(1);
    outcome.says("FAIL  n7: 1").says("its rocm is 7.0, where most hosts have 7.1").says("1 fail, 11 pass");
    assert_eq!((&*sandbox.read(DRAIN), sandbox.junit().len()), ("n7\n", 12));
    assert_eq!(not_passed(&sandbox), ["failure n7"]);
    assert!(sandbox.read("reports/latest/report.html").lines().take(5).any(|line| line.contains("drain n7")));
    sandbox.run("fleet hosts --tolerance 20%").exits(0);
    add_host(&sandbox, 3, "", &format!("noise = '1%'\n{}", fault("G1->G2", "factor = 0.8")));
    sandbox
        .run("fleet hosts")
        .exits(1)
        .says("n3: 1 of 12 transfers over 10% slower than its model's median, all on G1->G2");
    assert_eq!(sandbox.read(DRAIN), "n3\nn7\n");
}

#[test]
fn noise_alone_drains_nothing_and_does_not_hide_a_slow_host() {
    let sandbox = fleet_of(12, "5%");
    sandbox.run("fleet hosts").exits(0);
    assert!(sandbox.read(JUNIT).contains("over the tolerance, but within how much hosts differ"));
    add_host(&sandbox, 7, "", "noise = '5%'\nbandwidth.peer = 40.8");
    sandbox.run("fleet hosts").exits(1);
    assert_eq!(sandbox.read(DRAIN), "n7\n");
}

#[test]
fn models_are_judged_apart_and_a_small_group_says_so() {
    let sandbox = fleet_of(3, "0%");
    (4..=5).for_each(|number| add_host(&sandbox, number, "cus = 104", "bandwidth.peer = 20"));
    sandbox.run("fleet hosts").exits(0).says("too small to compare: it has 2 hosts");
    assert_eq!(not_passed(&sandbox), ["skipped n4", "skipped n5"]);
    sandbox.run("fleet hosts/n4 hosts/n5").exits(2).says("too small");
    add_host(&sandbox, 6, "cus = 104", "bandwidth.peer = 21");
    sandbox.run("fleet hosts").exits(0).says("6 pass");
}

#[test]
fn absent_incomplete_red_and_partial_hosts_fail() {
    let sandbox = fleet_of(6, "0%");
    sandbox.run("fleet hosts --hosts 8").exits(1).says("2 hosts absent");
    assert_eq!((not_passed(&sandbox), sandbox.read(DRAIN)), (vec!["failure absent hosts".to_owned()], String::new()));
    sandbox.edit_json("hosts/n1/results.json", |results| results["complete"] = false.into());
    sandbox.edit_json("hosts/n4/results.json", |results| results["host"] = "n4.example.org".into());
    sandbox.edit_json("hosts/n2/results.json", |results| drop(results["runs"].as_array_mut().unwrap().pop()));
    add_host(&sandbox, 3, "", &fault("G0->G1", "kind = 'corrupt'"));
    sandbox.write("names", "\u{feff}# rack 1\r\nn1\r\nn2, n3\r\nn4\r\nN5\r\n\r\nn9\r\n");
    let outcome =
        sandbox.run("fleet hosts --host-list names").exits(1).says("n9: absent").says("n1: its results are incomplete");
    outcome.says("n2: it has no comparable figure for 1 transfer").says("n3: its own run is red: G0->G1: corrupt data");
    assert_eq!(sandbox.read(DRAIN), "n1\nn2\nn3\nn9\n");
    sandbox.write("names", "n1\nn[2-9]").run("fleet hosts --host-list names").exits(2).says("names:2:1");
}

#[test]
fn transfers_compare_between_hosts_only_if_they_would_against_a_baseline() {
    let sandbox = fleet_of(4, "0%");
    sandbox.edit_json("hosts/n2/results.json", |results| {
        results["runs"][0]["transfers"][0]["default_shape"] = true.into()
    });
    sandbox.run("fleet hosts").exits(1).says("n2: it has no comparable figure for 1 transfer");
    sandbox.run("compare hosts/n1/results.json hosts/n2/results.json").exits(1).says("is 8 (the default shape)");
}

#[test]
fn bad_input_leaves_no_green_report() {
    let sandbox = fleet_of(3, "0%");
    sandbox
        .write("cut.json", &sandbox.read("hosts/n1/results.json")[..900])
        .write("later.json", "{\"format\": 2, \"host\": 1}");
    sandbox.write("twin.json", sandbox.read("hosts/n1/results.json"));
    sandbox.write("odd.json", sandbox.read("twin.json").replace("\"cpu\":", "\"rack\":"));
    for (words, message) in [
        ("odd.json", "unknown field `rack`"),
        ("cut.json", "cut.json:1:"),
        ("later.json", "format 2"),
        ("twin.json", "both of the host `n1`"),
        ("absent.json", "absent.json"),
        ("--tolerance 10", "percentage"),
    ] {
        sandbox.run("fleet hosts").exits(0);
        sandbox.run(&format!("fleet hosts {words}")).exits(2).says(message);
        assert_eq!(not_passed(&sandbox), ["error incomplete"]);
    }
}

#[test]
fn a_hosts_name_stays_one_word_of_text() {
    let sandbox = fleet_of(3, "0%");
    sandbox.edit_json("hosts/n1/results.json", |results| {
        (results["host"], results["complete"]) = ("<b>\nn2 $(touch hit)".into(), false.into());
    });
    sandbox.run("fleet hosts").exits(1);
    sandbox.shell(&format!("eval \"set -- $(cat {DRAIN})\"; [ $# = 1 ] && [ ! -e hit ]")).exits(0);
    assert!(
        ["report.html", "summary.md"]
            .iter()
            .all(|name| !sandbox.read(&format!("reports/latest/{name}")).contains("<b>\\n"))
    );
}

#[test]
#[ignore = "needs Slurm, and root"]
fn the_slurm_recipes_drain_the_node_with_a_slow_link() {
    let sandbox = Sandbox::new();
    let [slurm, recipes, suite] =
        ["tests/cluster/slurm", "docs/recipes", "scenarios"].map(|path| project(path).display().to_string());
    // Both nodes are this host, so each gets a simulated machine of its own name.
    let wrapper = format!(
        "#!/bin/sh\n[ \"$1\" = run ] && set -- \"$@\" --simulate \"$SLURMD_NODENAME.toml\"\nexec '{}' \"$@\"",
        env!("CARGO_BIN_EXE_tb-suite")
    );
    let script = format!(
        "chmod +x bin/tb-suite; export PATH=$PWD/bin:$PATH TB_SUITE_SCENARIOS='{suite}' TB_SUITE_REPORTS=health\n\
         sbatch --wait --nodes 2 '{recipes}/fleet.sbatch' '{suite}' --filter 'gpu/peers/all*'; echo \"fleet: $?\"\n\
         for node in n1 n2; do SLURMD_NODENAME=$node '{recipes}/health-check'; done\n\
         sinfo --noheader --Node --format '%N %E'"
    );
    sandbox.write("bin/tb-suite", wrapper).write("script", script).write("n1.toml", "like = 'mi300x'\nname = 'n1'");
    sandbox.write("n2.toml", format!("like = 'mi300x'\nname = 'n2'\n{}", fault("G2->G5", "factor = 0.6")));
    sandbox.shell(&format!("'{slurm}' bash script")).exits(0).says("fleet: 1\nn1 none\nn2 tb-suite: G2->G5: slow in");
    assert_eq!(sandbox.read("fleet-1/drain.txt"), "n2\n");
}
